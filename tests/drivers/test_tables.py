import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from bandwise.drivers.cohorts.reading import read_cohort


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def read(text):
        path.write_bytes(text.encode())
        return read_cohort(path)

    return read


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("patient,label,550,1801.47\n007,Cancer ,0.25,1.234", None),
        ("patient,label,1801.47 nm,550nm\n007,cancer,1.234,2.5E-01", "nm"),
        ("patient;label;550 cm⁻¹;1801,47 (cm-1)\n007;cancer;0,25;1,234", "cm-1"),
        ("patient\tlabel\t550\t1801.47\t\t\n007\tcancer\t0,25\t1,234\t\t", None),
        (',age,550,"1801,47",Label,Patient,notes\n0,61,"0,25","1,234",cancer,007,fine', None),
    ],
)
def test_variants_read_as_the_clean_file(read, text, unit):
    table = read(text)
    assert (table.positions.tolist(), table.unit) == ([550, 1801.47], unit)
    np.testing.assert_array_equal(table.spectra, np.float32([[0.25, 1.234]]), strict=True)
    assert (table.patients, table.labels, table.rows) == (["007"], ["cancer"], [2])


@given(
    arrays(np.float32, (3, 4), elements=st.floats(-(2.0**40), 2.0**40, width=32)),
    st.permutations(range(4)),
    st.sampled_from([",.", ";,", ";.", "\t.", "\t,"]),
)
def test_round_trip(read, spectra, order, style):
    delimiter, mark = style
    lines = [["patient", "label", *(f"{500.5 + i}" for i in order)]]
    lines += [["p", "x", *map(str, spectrum[order])] for spectrum in spectra]
    table = read("\n".join(map(delimiter.join, lines)).replace(".", mark))
    np.testing.assert_array_equal(table.spectra, spectra)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("500,510\np,x,1,2\n\np,x,1,", r"row 4, column D \('510'\): the cell is empty"),
        ("500,510\np,x,1", "row 2, column D"),
        ("500,510\np,x,NaN,1", "row 2, column C.*finite"),
        ("500,510\np,x,1,1e39", "column D.*finite"),
        ("500,510\np,x,1,1_0", "column D"),
        ('500,510\np,x,987,"1,234"', "column D.*could be 1234"),
        ('500,510\np,x,0.5,"1,234"', "could be 1234"),
        ('998,"1,002"\np,x,1,2', "row 1.*could be 1002"),
        ("500,510,,\np,x,0,5,0,6", "row 2, column E.*no heading"),
        ("500,510,500.0\np,x,1,2,3", "column E.*second column"),
        ("500,510,52O\np,x,1,2,3", "column E.*not a position"),
        (",510\np,x,1,2", "row 2, column C.*no heading"),
        ("#DIV/0!,510\np,x,1,2", "column C.*not a position"),
        ("about 500,510\np,x,1,2", "column C.*not a position"),
        ("500,mean,520\np,x,1,2,3", "column D.*not a position"),
        ("500 nm,510 cm-1\np,x,1,2", "mix nm and cm-1"),
        ("file\np,x,a.hdr", "needs 'path'"),
        ("500\np,,1\n,x,1", "row 3: no patient"),
        ("500\np,,1", "row 2: no label"),
        ("500\n007,x,1\n7,x,1", "rows 2, 3"),
    ],
)
def test_bad_tables_are_explained(read, text, message):
    with pytest.raises(ValueError, match=message):
        read("patient,label," + text)


def test_points_that_may_group_thousands_are_refused(read):
    with pytest.raises(ValueError, match="could be 1234"):
        read("patient;label;500;510\np;x;987;1.234")


def test_real_descending_table(data):
    path = data / "spectra/brain-ftir.csv"
    expected = np.loadtxt(path, delimiter=",", usecols=range(2, 237))[:, ::-1]
    table = read_cohort(path)
    np.testing.assert_array_equal(table.positions, expected[0])
    np.testing.assert_array_equal(table.spectra, expected[1:].astype(np.float32))
    assert len(set(table.patients)) == 22
