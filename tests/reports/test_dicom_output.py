"""The DICOM objects, as pydicom, highdicom, DCMTK and dicom3tools see them."""

import os
import re
import shutil
import socket
import subprocess
from dataclasses import replace

import cv2
import highdicom as hd
import numpy as np
import pydicom
import pytest
from imaging.made_files import FILM, item, make_dicom, save_dicom
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from reports.made_results import (
    CENTRE,
    TRIANGLE,
    ball_scan,
    film_result,
    finding,
    nodule_result,
    save_scan,
    sliced_result,
)

import pleura
from pleura.inference.results import Outline
from pleura.jobs.predict import write_dicom
from pleura.reports.dicom.codes import KNOWN, NORMAL, PRIVATE_SCHEME, class_code

STUDY = {"StudyInstanceUID": "1.2.4", "SeriesInstanceUID": "1.2.3"}
OWN_CLASS = "Плеврит\\" + "очень " * 12


def objects(tmp_path, source, result):
    """The report, and the captures."""
    assert write_dicom([(source, result)], tmp_path) == []
    report, *captures = sorted(tmp_path.glob("dicom/*.dcm"))
    return hd.sr.srread(report), list(map(pydicom.dcmread, captures))


def regions(report):
    return report.content.get_planar_roi_measurement_groups()


def figures(group):
    return {each.name.meaning: each.value for each in group.get_measurements()}


def referenced(group):
    return group.roi.ContentSequence[0].ReferencedSOPSequence[0]


def run(*command):
    """The tool's output. Where the tools were promised, their absence is a failure."""
    if not shutil.which(command[0]) and not os.environ.get("PLEURA_DICOM_TOOLS"):
        pytest.skip(f"{command[0]} is not installed")
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def test_a_films_findings_are_coded_and_only_positive_ones_have_regions(tmp_path):
    film = save_dicom(tmp_path / "film", FILM, PatientID="p1", AccessionNumber="a1", **STUDY)
    report, [capture] = objects(tmp_path, film, film_result(outlines=[TRIANGLE], note="It was turned."))
    effusion, mass, pneumothorax = groups = report.content.get_image_measurement_groups()
    decisions = [group.get_qualitative_evaluations()[-1] for group in groups]
    assert [(each.name.value, each.value.meaning) for each in decisions] == [
        ("60046008", "Present"),
        ("4147007", "Absent"),
        ("36118008", "Not Evaluated"),
    ]
    assert [group.finding_type for group in groups] == [codes.SCT.PleuralEffusion, None, None]
    assert (figures(effusion)["Probability"], figures(mass)["Probability"], figures(pneumothorax)) == (
        80,
        10,
        {},
    )
    box, lesion = regions(report)
    assert box.roi.value.tolist() == [[10, 20], [40, 20], [40, 60], [10, 60], [10, 20]]
    assert lesion.roi.value.tolist() == [[60.5, 70.5], [100.5, 70.5], [60.5, 120.5], [60.5, 70.5]]
    instance = pydicom.dcmread(film).SOPInstanceUID
    assert referenced(box).ReferencedSOPInstanceUID == instance
    assert capture.SourceImageSequence[0].ReferencedSOPInstanceUID == instance
    for each in (report, capture):
        assert (each.StudyInstanceUID, each.PatientID, each.AccessionNumber) == ("1.2.4", "p1", "a1")
        assert (each.ContentQualification, each.SeriesDescription[:8]) == ("RESEARCH", "RESEARCH")
    comments = " ".join(each.TextValue for each in report.ContentSequence[-1].ContentSequence)
    for text in (comments, capture.ImageComments):
        assert "not a medical device" in text
        assert "It was turned." in text
    assert len({report.SeriesInstanceUID, capture.SeriesInstanceUID, "1.2.3"}) == 3
    assert "Not assessed: Pneumothorax" in capture.ImageComments
    rows, columns = np.nonzero((capture.pixel_array == (90, 235, 255)).all(axis=2))
    corners = np.array([columns.min(), rows.min(), columns.max(), rows.max()])
    assert corners * 150 / 1024 == pytest.approx([10, 20, 40, 60], abs=0.5)
    assert capture.pixel_array[1024:].max() == 255  # the caption


def test_a_film_with_nothing_flagged_gets_a_plain_picture_and_no_region(tmp_path):
    film = save_dicom(tmp_path / "film", FILM, **STUDY)
    healthy = finding("No Finding", 0.9, film_result()["Mass"].boxes, size=(120, 150))
    report, [capture] = objects(tmp_path, film, replace(film_result(outlines=[TRIANGLE]), findings=[healthy]))
    assert regions(report) == []
    assert not np.ptp(capture.pixel_array, axis=2).any()


@pytest.mark.parametrize(
    ("axes", "flips"), [((0, 1, 2), ()), ((0, 1, 2), (0, 1, 2)), ((0, 1, 2), (2,)), ((0, 2, 1), (1,))]
)
@pytest.mark.parametrize("result", [nodule_result(), sliced_result()], ids=["nodules", "slices"])
def test_a_region_lies_on_the_ball_however_the_series_is_stored(tmp_path, axes, flips, result):
    scan = save_scan(tmp_path / "scan", axes, flips)
    files = {each.SOPInstanceUID: each for each in map(pydicom.dcmread, scan.iterdir())}
    report, captures = objects(tmp_path, scan, result)
    [region] = regions(report)
    source = files[referenced(region).ReferencedSOPInstanceUID]
    left, top, width, height = cv2.boundingRect(np.uint8(source.pixel_array > 1000))
    assert source.ImagePositionPatient[2] == -10
    assert [*region.roi.value.min(axis=0), *region.roi.value.max(axis=0)] == [
        left,
        top,
        left + width,
        top + height,
    ]
    assert captures[-1].SourceImageSequence[0].ReferencedSOPInstanceUID == source.SOPInstanceUID
    [series] = report.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence
    assert {each.ReferencedSOPInstanceUID for each in series.ReferencedSOPSequence} == files.keys()


def test_a_nodule_has_its_outline_and_figures_on_the_acquisition_that_was_scored(tmp_path):
    scan = save_scan(tmp_path / "scan", prefix="a", AcquisitionNumber=2)
    save_scan(scan, prefix="b", AcquisitionNumber=1)
    outline = Outline([(40, 20), (50, 20), (45, 35)], 8)
    report, (_, capture) = objects(tmp_path, scan, nodule_result(outlines=[outline]))
    [region] = regions(report)
    assert referenced(region).ReferencedSOPInstanceUID == pydicom.dcmread(scan / "b56").SOPInstanceUID
    assert (region.finding_type, region.roi.value[:3].tolist()) == (
        codes.SCT.Nodule,
        np.add(outline.points, 0.5).tolist(),
    )
    assert figures(region) == {"Diameter": 15.2, "Certainty of Finding": 90, "Probability of cancer": 25}
    assert capture.ImageComments.startswith("Nodule 1: 15.2 mm")


def test_on_coronal_files_a_nodule_is_a_point_at_its_centre(tmp_path):
    scan = save_scan(tmp_path / "scan", (1, 0, 2), (0,))
    [region] = regions(objects(tmp_path, scan, nodule_result())[0])
    assert (
        referenced(region).ReferencedSOPInstanceUID
        == pydicom.dcmread(scan / f"{26 * 7 % 101}").SOPInstanceUID
    )
    assert region.roi.value.tolist() == [[45.5, 3.5]]


def save_multiframe(path):
    """The ball's scan, head first."""
    scan = ball_scan()
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
        PixelMeasuresSequence=[item(PixelSpacing=[0.5, 0.75])],
    )
    places = [scan.position(index, 0, 0).tolist() for index in range(11, -1, -1)]
    return save_dicom(
        path,
        scan.hu[::-1],
        SOPClassUID=pydicom.uid.EnhancedCTImageStorage,
        Modality="CT",
        NumberOfFrames=12,
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=[
            item(PlanePositionSequence=[item(ImagePositionPatient=place)]) for place in places
        ],
        **STUDY,
    )


def test_in_a_multiframe_file_a_region_names_its_frame(tmp_path):
    report, (_, capture) = objects(tmp_path, save_multiframe(tmp_path / "ct"), nodule_result())
    assert referenced(regions(report)[0]).ReferencedFrameNumber == 12 - CENTRE[0]
    assert capture.SourceImageSequence[0].ReferencedFrameNumber == 12 - CENTRE[0]


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        ("ISO_IR 100", "Müller^Jörg"),
        ("ISO_IR 144", "Иванов^Пётр"),
        ("GB18030", "Wang^XiaoDong=王^小东"),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎"),
    ],
)
def test_names_keep_their_letters(tmp_path, character_set, name):
    words = name.replace("^", " ")
    elements = {"SpecificCharacterSet": character_set, "PatientName": name, "StudyDescription": words}
    report, [capture] = objects(
        tmp_path, save_dicom(tmp_path / "film", FILM, **elements, **STUDY), film_result()
    )
    for each in (report, capture):
        assert (each.PatientName, each.StudyDescription, each.SpecificCharacterSet) == (
            name,
            words,
            "ISO_IR 192",
        )


def save_flawed(path, **elements):
    """With no preamble or meta header, values in old forms, and few of the required attributes."""
    flaws = {
        "StudyDate": "1993.02.24",
        "StudyTime": "17:58:00",
        "PatientBirthDate": "?",
        "PatientSex": "Female",
    }
    film = make_dicom(FILM, **STUDY | flaws | elements)
    del film.file_meta
    film.save_as(path, implicit_vr=True)
    return path


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_flawed_headers_are_mended_but_ids_are_never_changed(tmp_path):
    ids = {"PatientID": "x" * 70, "AccessionNumber": "y" * 20, "StudyInstanceUID": "1.02.anonymous"}
    report, [capture] = objects(tmp_path, save_flawed(tmp_path / "film", **ids), film_result())
    for each in (report, capture):
        assert (each.StudyDate, each.StudyTime, each.PatientSex) == ("19930224", "175800", "F")
        assert (each.PatientBirthDate, each.PatientName, each.StudyID) == ("", "", "")
        assert {keyword: each.get(keyword) for keyword in ids} == ids


@pytest.mark.parametrize("flag", ["YES", "NO", None])
def test_a_capture_inherits_the_burnt_in_flag(tmp_path, flag):
    film = save_dicom(tmp_path / "film", FILM, BurnedInAnnotation=flag, **STUDY)
    assert objects(tmp_path, film, film_result())[1][0].get("BurnedInAnnotation") == flag


def test_inputs_without_a_study_are_named_and_the_rest_is_done(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), FILM)
    sources = {
        "a.png": tmp_path / "a.png",
        "array": FILM,
        "stripped": save_dicom(tmp_path / "stripped", FILM),
        "private": save_dicom(tmp_path / "private", FILM, SOPClassUID="1.2.3.4.5", **STUDY),
        "whole": save_dicom(tmp_path / "whole", FILM, **STUDY),
    }
    assert write_dicom([(source, film_result(name)) for name, source in sources.items()], tmp_path) == [
        "No DICOM objects for a.png and 1 more: not a DICOM file, so there is no study to put them in.",
        "No DICOM objects for stripped: the source has no StudyInstanceUID to refer to.",
        "No DICOM objects for private: the source's SOP class is no standard image class (1.2.3.4.5).",
    ]
    left_out = (tmp_path / "dicom" / "left-out.txt").read_text().splitlines()
    assert [line.split(":")[0] for line in left_out] == ["a.png", "array", "stripped", "private"]
    names = sorted(path.name for path in tmp_path.glob("dicom/*.dcm"))
    assert names == ["00005-whole-00-report.dcm", "00005-whole-01-Effusion.dcm"]


def test_codes_agree_with_pydicoms_dictionaries_or_have_a_right_check_digit():
    def is_snomed_id(digits):  # Verhoeff's check, and the partition of concepts
        check = 0
        for place, digit in enumerate(map(int, reversed(digits))):
            for _ in range(place):
                digit = (1, 5, 7, 6, 2, 8, 3, 0, 9, 4)[digit]
            check = (check + (digit if check < 5 else -digit)) % 5 + 5 * ((check < 5) != (digit < 5))
        return check == 0 and digits[-3:-1] == "00"

    ours = {*KNOWN.values(), NORMAL}
    assert all(is_snomed_id(code.value) for code in ours if code.scheme_designator == "SCT")
    assert not is_snomed_id("46621008")
    assert codes.cid6102.Mass == KNOWN["mass"]
    assert codes.cid222.Normal == NORMAL
    assert class_code("Pleural_Thickening") == class_code("pleural-thickening") == Code("73725006", "SCT", "")
    assert all(class_code(name).scheme_designator != PRIVATE_SCHEME for name in pleura.load().classes)
    own = [class_code(name) for name in ("no_effusion", "No effusion", OWN_CLASS, OWN_CLASS + "2")]
    assert {code.scheme_designator for code in own} == {PRIVATE_SCHEME}
    assert len({code.value for code in own}) == 3


@pytest.fixture(scope="module")
def every_kind(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    own = replace(film_result()["Effusion"], name=OWN_CLASS)
    named = {
        "SpecificCharacterSet": "ISO_IR 100",
        "PatientName": "Müller^Jörg",
        "PatientIdentityRemoved": "YES",
    }
    with pytest.warns(UserWarning, match="Invalid value"):
        flawed = save_flawed(folder / "flawed", BurnedInAnnotation="YES", LossyImageCompression="01")
    scored = [
        (flawed, film_result(outlines=[TRIANGLE])),
        (save_dicom(folder / "named", FILM, **named, **STUDY), replace(film_result(), findings=[own])),
        (save_scan(folder / "scan"), nodule_result()),
        (folder / "scan", sliced_result()),
        (save_scan(folder / "coronal", (1, 0, 2)), nodule_result()),
        (save_multiframe(folder / "frames"), nodule_result()),
    ]
    assert write_dicom(scored, folder) == []
    paths = sorted(folder.glob("dicom/*.dcm"))
    assert len(paths) == 15
    return paths


def test_dicom3tools_find_no_error(every_kind):
    for path in every_kind:
        output = run("dciodvfy", path)
        assert re.search("^(ComprehensiveSR|SCImage)$", output, re.MULTILINE)
        assert "Error" not in output, path.name


def test_dcmtk_reads_them(every_kind):
    assert not re.search("^[WEF]:", run("dcmdump", *every_kind), re.MULTILINE)
    dump = run("dsrdump", "+Pc", "+Pt", *(path for path in every_kind if path.stem.endswith("report")))
    assert set(re.findall("^[WEF]:.*", dump, re.MULTILINE)) <= {
        "W: The VR checker does not support this Specific Character Set: ISO_IR 192"
    }
    assert dump.count("# TID 1500 (DCMR)") == 6
    assert '(36118008,SCT,"Pneumothorax")=(373121007,SCT,"Not Evaluated")' in dump
    assert "Müller^Jörg" in dump


def test_an_archive_on_loopback_stores_them_unchanged(every_kind, tmp_path):
    run("storescp", "--version")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # storescp cannot listen on one address alone, so it is handed the connection, as inetd does.
        listener.settimeout(60)
        address = map(str, listener.getsockname())
        with (
            subprocess.Popen(["storescu", *address, *every_kind]) as sender,
            listener.accept()[0] as connection,
        ):
            archive = ["storescp", "--inetd", "--output-directory", tmp_path]
            subprocess.run(archive, stdin=connection, stdout=connection, cwd=tmp_path, timeout=60, check=True)
    assert sender.returncode == 0
    sent, stored = (
        {each.SOPInstanceUID: each for each in map(pydicom.dcmread, paths)}
        for paths in (every_kind, tmp_path.iterdir())
    )
    assert stored == sent


def test_the_command_writes_them_and_never_takes_them_for_inputs(tmp_path, sample, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(sample("RG1_UNCR.dcm"), "film.dcm")
    cv2.imwrite("film.png", cv2.resize(pleura.read("film.dcm").pixels, None, fx=0.2, fy=0.2))
    assert cli("predict", ".", "--dicom")[0] == 2
    status, _, messages = cli("predict", ".", "--out", "out", "--dicom")
    assert status == 0
    assert "No DICOM objects for film.png: not a DICOM file" in messages
    report, *captures = sorted(tmp_path.glob("out/dicom/*.dcm"))
    assert codes.cid6102.Mass in [region.finding_type for region in regions(hd.sr.srread(report))]
    for path in (report, *captures):  # as an archive would export the study
        shutil.copy(path, tmp_path)
    with pytest.warns(UserWarning, match="No DICOM objects for film.png"):
        results = pleura.report(None, [".", captures[0]], out="again", dicom=True)
    assert [(result.path, result.status) for result in results] == [
        ("film.dcm", "ok"),
        ("film.png", "ok"),
        (str(captures[0]), "error"),
    ]
    assert "Pleura's results" in results[-1].reason
