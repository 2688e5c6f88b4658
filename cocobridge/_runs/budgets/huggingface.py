"""The `trainer_state.json` of a Hugging Face `Trainer`, and the model's `config.json` if it lies beside it."""

from pathlib import Path
from typing import Any

from cocobridge._core.columns import GroundTruth
from cocobridge._io.files.source import Source
from cocobridge._runs.budgets.values import at, number

FILES = ("trainer_state.json", "config.json")


def read(path: Path, train: GroundTruth | None) -> dict[str, Any] | None:
    """Read the settings. The file names no optimiser and logs only scheduled learning rates, so both stay unknown."""
    state = Source(path).json
    if at(state, "global_step") is None:
        return None
    config = path.with_name(FILES[1])
    models = at(Source(config).json, "architectures") if config.is_file() else None
    epochs = number(state, "epoch")
    return {
        "framework": "huggingface",
        "architecture": str(models[0]) if isinstance(models, list) and models else None,
        "epochs_configured": number(state, "num_train_epochs"),
        "epochs_run": epochs and round(epochs, 2),
        "iterations_configured": number(state, "max_steps"),
        "iterations_run": number(state, "global_step"),
        "batch_size": number(state, "train_batch_size"),
    }
