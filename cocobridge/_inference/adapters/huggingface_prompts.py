"""The text that some models of transformers take: the classes to look for, or the task."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torchvision.ops import box_convert

from cocobridge._core.advice import flag
from cocobridge._core.errors import InputError
from cocobridge._io.live.per_image import Output
from cocobridge._io.mapping.classes import PLACEHOLDER


class Prompts:
    """OWL-ViT and OWLv2 take each name as a query of its own."""

    def __init__(self, config: Any, tokenizer: Any, names: Sequence[str]) -> None:
        self.names = names
        self.texts = self.tokenized(config, tokenizer, [name.replace("_", " ") for name in names])

    def tokenized(self, config: Any, tokenizer: Any, words: list[str]) -> list[Mapping[str, Any]]:
        """Return the text inputs for one image, with one set for each pass of the model."""
        length = config.text_config.max_position_embeddings
        return [tokenizer(words, padding="max_length", max_length=length, truncation=True, return_tensors="pt")]

    def run(self, model: Any, inputs: Mapping[str, Any]) -> Any:
        return model(**inputs, **_for_each_image(self.texts[0], inputs))

    def detections(self, raw: Any, size_hw: Sequence[float], most: int) -> Output | None:
        """Return one image's detections, or None if its processor's post-processing gives them."""
        return None


class Sentences(Prompts):
    """Grounding DINO takes the names as one sentence, and scores each token of it.

    It would cut a long sentence short, so many names take several passes.
    """

    def tokenized(self, config: Any, tokenizer: Any, words: list[str]) -> list[Mapping[str, Any]]:
        self.spans: list[list[slice]] = []
        """For each sentence: the tokens of each of its names."""
        sentences: list[list[str]] = []
        end = config.max_text_len
        for word in (re.sub("[.?]", " ", word).strip().lower() for word in words):  # Those marks would end a name.
            length = len(tokenizer.tokenize(word))
            if end + length + 2 > config.max_text_len:  # Leave room for a full stop and the end token.
                sentences, self.spans, end = [*sentences, []], [*self.spans, []], 1
            sentences[-1].append(word)
            self.spans[-1].append(slice(end, end + length))
            end += length + 1
        return [tokenizer(". ".join(each) + ".", return_tensors="pt") for each in sentences]

    def run(self, model: Any, inputs: Mapping[str, Any]) -> Any:
        """Run each sentence. A name's score is the mean over its tokens, as in the model's own evaluation on COCO."""
        scores, boxes = [], []
        for text, spans in zip(self.texts, self.spans, strict=True):
            raw = model(**inputs, **_for_each_image(text, inputs))
            by_token = raw.logits.float().sigmoid()
            scores += [by_token[..., span].mean(dim=-1) for span in spans]
            boxes += [raw.pred_boxes] * len(spans)
        return {"scores": torch.stack(scores, dim=1), "boxes": torch.stack(boxes, dim=1)}

    def detections(self, raw: Any, size_hw: Sequence[float], most: int) -> Output:
        """Return the best detections. `raw` is indexed by class name and then by query."""
        scores, best = raw["scores"][0].flatten().topk(min(most, raw["scores"].numel()))
        corners = box_convert(raw["boxes"][0].flatten(0, 1)[best], "cxcywh", "xyxy")
        labels = best // raw["scores"].shape[-1]
        return Output(scores=scores, labels=labels, boxes_xyxy=corners * corners.new_tensor([*size_hw[::-1]] * 2))


def prompts_for(config: Any, tokenizer: Any, true_names: Sequence[str], class_map: Mapping[Any, Any]) -> Prompts:
    """Build the prompts. If the class map renames a name to a labelled class, that name is used as its prompt."""
    pairs = {str(old): str(new) for old, new in class_map.items() if old != "*" and new not in ("", None)}
    replaced = {name.casefold() for name in pairs.values()}
    names = [name for name in (*pairs, *true_names) if name in pairs or name.casefold() not in replaced]
    if not names or all(map(PLACEHOLDER.fullmatch, names)):
        raise InputError(
            "The model is prompted with class names, but the ground truth has only numbers. Add names to the ground "
            f"truth, or say what to look for, as in {flag(class_map='cat=0,dog=1')}.",
            fix={"class_map": ...},
        )
    return (Sentences if hasattr(config, "max_text_len") else Prompts)(config, tokenizer, list(dict.fromkeys(names)))


def _for_each_image(text: Mapping[str, Any], inputs: Mapping[str, Any]) -> dict[str, Any]:
    images = inputs["pixel_values"]
    return {key: tokens.repeat(len(images), 1).to(images.device) for key, tokens in text.items()}


def task_tokens(config: Any, tokenizer: Any, task: str) -> Any:
    """Return the tokens that tell OneFormer its task, padded with zeros."""
    length = config.task_seq_len
    text = tokenizer([f"the task is {task}"], padding="max_length", max_length=length, return_tensors="pt")
    return text["input_ids"] * text["attention_mask"]
