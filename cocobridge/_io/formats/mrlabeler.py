"""An MRLabeler folder: `mrconfig.xml` lists the classes, and the objects are in VOC XML, in YOLO text, or in both."""

from pathlib import Path

from cocobridge._core.errors import InputError
from cocobridge._core.options import InputOptions
from cocobridge._io.files.folders import child, files_in, is_folder, stem_under
from cocobridge._io.files.image_files import ImageFolder, without_suffix
from cocobridge._io.files.lines import read_files
from cocobridge._io.files.source import Source
from cocobridge._io.formats import voc, yolo
from cocobridge._io.formats.yolo_files import pair_folders
from cocobridge._io.formats.yolo_layout import Layout
from cocobridge._io.raw import Annotations


def recognises(source: Source) -> bool:
    return _config(source) is not None


def read(source: Source, options: InputOptions) -> Annotations:
    from cocobridge._io.files.markup import load_xml

    if (path := _config(source)) is None:
        raise InputError(f"{source.name} has no mrconfig.xml. Give the folder that MRLabeler worked in.")
    config, root = load_xml(Source(path)), path.parent
    if not (names := [node.required(".") for node in config.nodes("classes/class")]):
        raise InputError(f"{config.where}: no dataset/classes/class elements. List the classes there.")

    def folder(setting: str, *usual: str) -> Path:
        return child(root, config.value(setting), *usual) or root / usual[0]

    xml_dir, text_dir = folder("annotationdir", "Annotations"), folder("labelsdir", "labels")
    image_dir = Path(options.image_dir) if options.image_dir else folder("imagedir", "JPEGImages", "images")
    xml = {stem_under(xml_dir, file): file for file in files_in(xml_dir, {".xml"})}
    text = {stem_under(text_dir, file): file for file in files_in(text_dir, {".txt"})}
    images = ImageFolder(image_dir) if options.image_dir or is_folder(image_dir) else None
    pictures = {without_suffix(name): name for name in map(images.name, images.paths)} if images else {}
    stems = {*xml, *text, *pictures}
    if options.split:
        stems = voc.split_stems(root, options.split, stems)
    xml = {stem: file for stem, file in xml.items() if stem in stems}
    text_only = read_files((file, stem) for stem, file in text.items() if stem in stems and stem not in xml)
    if text_only.words:
        if stem := min(xml.keys() - text.keys(), default=""):
            raise InputError(
                f"{text_only.where(0)} has no XML file, and {xml[stem]} has no text file, so neither folder is "
                "complete. Save all images in the same format."
            )
        samples = [each for each in pair_folders(image_dir, text_dir) if without_suffix(each.name) in stems]
        return yolo.read_layout(source, Layout(samples, dict(enumerate(names))), options)
    annotated = set(map(without_suffix, xml))
    others = [name for stem, name in pictures.items() if stem in stems and stem not in annotated]
    return voc.read_xml_files(source, xml, names, image_dir if images else None, options, others)


def _config(source: Source) -> Path | None:
    if source.path is None:
        return None
    return source.path if source.path.name.lower() == "mrconfig.xml" else child(source.path, "mrconfig.xml")
