"""`pleura predict` on a drawn DICOM series of 512-px slices, beside reading it with pydicom.

python benchmarks/scan.py [SLICES]
"""

import sys
import tempfile
from pathlib import Path

from timing import timed

TESTS = Path(__file__).parents[1] / "tests"
# Drawn in a process of its own, since a child's peak memory starts from its parent's.
DRAW = f"""
import pathlib, sys
sys.path.insert(0, {str(TESTS)!r})
from drawn_scans import Nodule, body_scan, save_dicom
nodules, slice_mm = [Nodule((20, -40, -85), 12)], 375 / int(sys.argv[2])
scan = body_scan(nodules, span=(-200, 175), slice_mm=slice_mm, pixel=0.75, width=384, noise=60)
save_dicom(pathlib.Path(sys.argv[1]), scan)
"""
READ = """
import pathlib, sys, time, pydicom
start = time.perf_counter()
slices = [pydicom.dcmread(file).pixel_array for file in pathlib.Path(sys.argv[1]).iterdir()]
pathlib.Path(sys.argv[2]).write_text(str(time.perf_counter() - start))
"""

slices = int(sys.argv[1]) if len(sys.argv) > 1 else 300
with tempfile.TemporaryDirectory() as scratch:
    series, clock = Path(scratch, "series"), Path(scratch, "seconds")
    timed("-c", DRAW, series, slices)
    timed("-c", READ, series, clock)
    reading = float(clock.read_text())
    ours = timed("-m", "pleura", "predict", series)
allowed = 3 * reading + 20
print(f"{slices} slices: pydicom reads them in {reading:.2f} s, which allows {allowed:.1f} s")
print(
    f"pleura predict: {ours.seconds:.1f} s ({ours.seconds / allowed:.2f} of that), "
    f"{ours.cpu_seconds:.1f} s of CPU, {ours.megabytes:,.0f} MB"
)
