"""Read what a report holds, without a browser."""

import gzip
import io
import json
import re
from base64 import b64decode

import numpy as np
from PIL import Image


def embedded(page, name):
    return json.loads(re.search(f'<script id="{name}"[^>]*>(.*?)</script>', page.read_text(encoding="utf-8"))[1])


def drawings(page):
    """Return the panes and the legend of the first run, for each image of the sample."""
    packed = [gzip.decompress(b64decode(text)) for text in embedded(page, "drawings")]
    return [json.loads(each[8 : 8 + int.from_bytes(each[:8], "little")])["runs"][0] for each in packed]


def pixels(url):
    return np.asarray(Image.open(io.BytesIO(b64decode(url.split(",")[1]))).convert("RGBA"))
