"""What the commands ask of a task."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from cocobridge._model.declaration import Option
from cocobridge._model.options import CommonOptions


class Task(ABC):
    """One kind of prediction, with the options under which it is read and scored."""

    name: ClassVar[str]
    title: ClassVar[str]
    """For sentences, as in "semantic segmentation"."""
    Options: ClassVar[type[CommonOptions]] = CommonOptions
    converts_runs: ClassVar[bool] = False
    """Its runs are saved in one standard format. They then need a sidecar, and no options on how to read them."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.given = {name: value for name, value in given.items() if value is not None}
        """The options that the caller set, as they were given."""
        self.options = self.Options(**self.given)

    @classmethod
    def options_for(cls, command: str) -> dict[str, Option]:
        """Return the options that a command takes for this task."""
        skipped = ("predictions", "model") if command == "runs" and cls.converts_runs else ()
        declared = cls.Options.declared().items()
        return {name: each for name, each in declared if each.is_for(command) and each.side not in skipped}

    @classmethod
    @abstractmethod
    def rule_names(cls) -> Sequence[str]:
        """List what `--rules` takes, the default first."""
