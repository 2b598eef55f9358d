import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandwise.drivers.cohorts.manifest import Entry
from bandwise.drivers.cohorts.names import canonical
from bandwise.drivers.cohorts.reading import read_cohort

CLEAN = "path,patient,label,pixel_size_um\ncubes/a.hdr,007,cancer,0.5\nb.hdr,p01,normal,\n"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "cubes").mkdir()
    for name in ("cubes/a.hdr", "b.hdr", "c.hdr", "b.geojson"):
        (tmp_path / name).touch()

    def read(text, encoding="utf-8"):
        (tmp_path / "manifest.csv").write_bytes(text.encode(encoding))
        return read_cohort(tmp_path / "manifest.csv").entries

    return read


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        (CLEAN, (2, 3)),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), (2, 3)),
        (CLEAN.replace("\n", "\r"), (2, 3)),
        (CLEAN.replace(",", "\t"), (2, 3)),
        ("sep=;\n" + CLEAN.replace(",", ";").replace("0.5", "0,5"), (2, 3)),
        (CLEAN.replace("0.5", '"0,5 µm"').replace("normal,", "normal,NA"), (2, 3)),
        ('Patient,list\n"Colon\nstudy"\n\n' + CLEAN.replace("\n", ",,\n,,,\n"), (6, 8)),
        (
            CLEAN.replace("path,patient", " Path , PATIENT").replace("_size_um", " size (µm)"),
            (2, 3),
        ),
        (CLEAN.replace("cancer", " Cancer ").replace("p01", "P01\u00a0"), (2, 3)),
        (CLEAN.replace("cubes/", ".\\cubes\\"), (2, 3)),
        (CLEAN.replace("_um", "_um,pathologist,annotator").replace("0.5", "0.5,Lee,Kim"), (2, 3)),
        (CLEAN + CLEAN, (2, 3)),
    ],
)
def test_variants_read_as_the_clean_file(read, tmp_path, text, rows):
    assert read(text) == (
        Entry(rows[0], tmp_path / "cubes/a.hdr", "007", "cancer", None, None, None, None, 0.5),
        Entry(rows[1], tmp_path / "b.hdr", "p01", "normal", None, None, None, None, None),
    )


def test_optional_columns(read, tmp_path):
    (entry,) = read(
        "dark,white,values,annotations,patient,path\n"
        "c.hdr,cubes/a.hdr,Optical density,b.geojson,1,b.hdr"
    )
    assert entry.values == "optical-density"
    assert (entry.label, entry.annotations) == (None, tmp_path / "b.geojson")
    assert (entry.white, entry.dark) == (tmp_path / "cubes/a.hdr", tmp_path / "c.hdr")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("c.hdr,,normal\nb.hdr,#N/A,normal", "rows 4, 5: no patient"),
        ("c.hdr,p2,", "row 4: neither a label nor annotations"),
        ("cubes/../b.hdr,p2,normal", "rows 3, 4: b.hdr is listed twice.*'patient'"),
        ("b.hdr,p01,cancer", "rows 3, 4: b.hdr is listed twice.*'label'"),
        ("c.hdr,7,normal", "rows 2, 4: '007' and '7' may be the same"),
        ("c.hdr,7.0,normal", "may be the same"),
        ("c.hdr,P-1,normal", "rows 3, 4"),
        ("c.hdr,1.23457E+11,normal", "row 4.*rounded"),
        ("c.hdr,p2,normal,0,5", "row 4: 5 cells under 4 headings"),
        ("c.hdr,p2,normal,-1", "row 4, column D.*above 0"),
        ('c.hdr,p2,"normal\nb.hdr,p3,normal', "row 4.*quotation"),
    ],
)
def test_bad_rows_are_named(read, row, message):
    with pytest.raises(ValueError, match=message):
        read(CLEAN + row)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        ("path,patient,label\n\n", "no rows"),
        ("path,label\nb.hdr,x", "no column is headed 'patient'"),
        ("path,patient\nb.hdr,1", "'label' or 'annotations'"),
        ("path,Patient ID,label\nb.hdr,1,x", "'Patient ID' looks like 'patient'"),
        ("file_path,patient,label\nb.hdr,1,x", "looks like 'path'"),
        ("path,patient,lable\nb.hdr,1,x", "looks like 'label'"),
        ("path,patient,label,white ref\nb.hdr,1,x,c.hdr", "looks like 'white'"),
        ("path,patient,label,pixel size\nb.hdr,1,x,1", "looks like 'pixel_size_um'"),
        ("path,patient,label,Label\nb.hdr,1,x,y", "two columns"),
        ("path,patient,label,values\nb.hdr,1,x,raw", "'raw' is unknown.*counts"),
        ("path,patient,label,annotations\nb.hdr,1,x,b.geojson", "row 2: both"),
    ],
)
def test_bad_files_are_explained(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_missing_files_are_listed_together(read):
    with pytest.raises(FileNotFoundError, match=r"rows 4, 5: cannot find 'Z:\\d.hdr'.*relative"):
        read(CLEAN + "Z:\\d.hdr,p2,x\n" + "e" * 5000 + ",p3,x")


def test_other_encodings_are_refused(read):
    with pytest.raises(ValueError, match="CSV UTF-8"):
        read(CLEAN, "utf-16")


@given(st.text())
def test_canonical_names_are_stable(name):
    assert canonical(f" {name}\t") == canonical(name) == canonical(canonical(name))


def test_canonical_names_ignore_spelling():
    assert canonical("MU\u0308LLER \u200b 2") == canonical("müller 2") == "müller 2"


def test_real_manifest(data):
    entries = read_cohort(data / "colon/manifest.csv").entries
    assert (len(entries), len({entry.patient for entry in entries})) == (96, 10)
    assert {entry.label for entry in entries} == {"benign", "malignant"}
