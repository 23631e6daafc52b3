import gzip
import os
from pathlib import Path

import cv2
import pytest
from imaging.made_files import FILM, SCAN, assert_unreadable, item, save_dicom, save_series, save_slice
from pydicom import FileMetaDataset, uid

from pleura.imaging import discovery
from pleura.imaging.discovery import find_inputs, image_files


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"some text\n")
    return [folder / name for name in names]


def save_object(path, kind):
    dataset = item(SOPClassUID=kind, SOPInstanceUID="1.2")
    dataset.file_meta = FileMetaDataset()
    dataset.save_as(path, implicit_vr=True, enforce_file_format=True)


@pytest.fixture(
    params=[image_files, lambda folder: find_inputs([folder])], ids=["image_files", "find_inputs"]
)
def walk(request):
    return request.param


def test_natural_order_and_any_name(tmp_path, walk):
    files = touch(
        tmp_path, "a 2.PNG", "A 10.jpeg", "röntgen 胸.Tif", "p2/x.png", "p2/z/x.nii.gz", "p10/x.png"
    )
    assert walk(tmp_path) == files


def test_clutter_is_passed_over(tmp_path, walk):
    touch(
        tmp_path, ".DS_Store", "._a.png", "__MACOSX/a.png", "Thumbs.db", "notes.txt", "labels.csv", "README"
    )
    touch(tmp_path, ".ipynb_checkpoints/a.png", "scan.raw")
    (tmp_path / "table.csv.gz").write_bytes(gzip.compress(b"a,b\n" * 500))
    save_object(tmp_path / "DICOMDIR", uid.MediaStorageDirectoryStorage)
    save_object(tmp_path / "report.dcm", uid.BasicTextSRStorage)
    save_object(tmp_path / "PS0001", uid.GrayscaleSoftcopyPresentationStateStorage)
    film = save_dicom(tmp_path / "IM0001", FILM)
    assert walk(tmp_path) == [film]


def test_content_finds_images_without_a_known_ending(tmp_path, walk):
    (tmp_path / "film").write_bytes(cv2.imencode(".png", FILM)[1])
    dicom = save_dicom(tmp_path / "1.2.840.77", FILM)
    assert walk(tmp_path) == [dicom, tmp_path / "film"]


def test_broken_images_are_kept_for_their_error(tmp_path, walk):
    files = touch(tmp_path, "a.dcm", "b.png")
    (tmp_path / "c.jpg").symlink_to("nowhere")
    (tmp_path / "d").write_bytes(save_dicom(tmp_path / "d", FILM).read_bytes()[:200])
    assert walk(tmp_path) == [*files, tmp_path / "c.jpg", tmp_path / "d"]


def test_links_are_followed_but_loops_are_not(tmp_path, walk):
    inside, _, _ = touch(tmp_path, "class/a.png", "elsewhere/b.png", "other class/c.png")
    for name, target in {"self": "self", "here": ".", "up": "..", "more": "../elsewhere"}.items():
        (tmp_path / "class" / name).symlink_to(target)
    (tmp_path / "elsewhere/back").symlink_to("../class")
    assert walk(tmp_path / "class") == [inside, tmp_path / "class/more/b.png"]


def test_a_pipe_is_never_opened(tmp_path, walk):
    os.mkfifo(tmp_path / "pipe")
    os.mkfifo(tmp_path / "pipe.dcm")
    assert walk(tmp_path) == [tmp_path / "pipe.dcm"]
    assert_unreadable(tmp_path / "pipe.dcm", "not a regular file")


def test_a_folder_that_cannot_be_listed_gets_an_error(tmp_path, walk, monkeypatch):
    def refuse(_):
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refuse)
        assert walk(tmp_path) == [tmp_path]
        assert_unreadable(tmp_path, "permission denied")


def test_pictures_are_not_opened(tmp_path, walk, monkeypatch):
    monkeypatch.setattr(discovery, "format_of", pytest.fail)
    files = touch(tmp_path, "a.png", "b.JPG")
    assert walk(tmp_path) == files


def test_named_files_stay_as_they_were_typed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    touch(tmp_path, "notes.txt", "films/a.png")
    save_series(tmp_path / "ct")
    named = ["notes.txt", "missing.png", "ct/1", "ct/0"]
    assert find_inputs([*named, "films"]) == [*map(Path, named), Path("films/a.png")]


def test_only_find_inputs_gathers_series(tmp_path):
    slices = save_series(tmp_path)
    film = save_dicom(tmp_path / "film.dcm", FILM)
    series, other = find_inputs([tmp_path])
    assert (series.files, other) == (tuple(sorted(slices)), film)
    assert image_files(tmp_path) == [*sorted(slices), film]


def test_single_slices_of_different_scans_stay_single(tmp_path):
    files = [save_slice(tmp_path / f"{n}", SCAN[n], (0, 0, n), SeriesInstanceUID=f"1.{n}") for n in range(3)]
    assert find_inputs([tmp_path]) == files
