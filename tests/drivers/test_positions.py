import json

import pytest
import useq
import yaml

from bandwise.drivers.scans.positions import read_positions

FIELD_UM = (200, 100)
PLACES = [("1-Pos000_000", 10.5, -20), ("1-Pos001_000", 200, -20), ("core B", 5000, 70)]
WANTED = [("1-Pos", 10.5, -20), ("1-Pos", 200, -20), ("core B", 5000, 70)]


def version_1(places=PLACES):
    positions = [
        {
            "LABEL": label,
            "DEFAULT_XY_STAGE": "",
            "DEVICES": [
                {"DEVICE": "Z", "AXES": 1, "X": 33, "Y": 0, "Z": 0},
                {"DEVICE": "XY", "AXES": 2, "X": x, "Y": y, "Z": 0},
            ],
        }
        for label, x, y in places
    ]
    return {"VERSION": 3, "ID": "Micro-Manager XY-position list", "POSITIONS": positions}


def version_2():
    def text(value):
        return {"type": "STRING", "scalar": value}

    def device(name, *um):
        return {"Device": text(name), "Position_um": {"type": "DOUBLE", "array": um}}

    positions = [
        {
            "Label": text(label),
            "DefaultXYStage": text("XY"),
            "DevicePositions": {
                "type": "PROPERTY_MAP",
                "array": [device("Z", 33), device("Galvo", 1, 2), device("XY", x, y)],
            },
        }
        for label, x, y in PLACES
    ]
    held = {"StagePositions": {"type": "PROPERTY_MAP", "array": positions}}
    return {"format": "Micro-Manager Property Map", "major_version": 2, "map": held}


def read(tmp_path, text, name="list.pos", most=1000):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_positions(tmp_path / name, FIELD_UM, most)


@pytest.mark.parametrize("document", [version_1(), version_2()])
def test_micro_managers_lists(tmp_path, document):
    text = json.dumps(document, indent=1)
    assert read(tmp_path, text) == WANTED
    assert read(tmp_path, "\ufeff" + text.replace("\n", "\r\n\r\n"), "LIST.POS") == WANTED


@pytest.mark.parametrize(
    ("label", "specimen"),
    [
        ("2-Pos_001_003", "2-Pos"),
        ("Pos-12-001_003", "Pos-12"),
        ("A1-Site_10", "A1"),
        ("S2024_001", "S2024_001"),
        ("H-024_001", "H-024_001"),
    ],
)
def test_only_the_tiles_of_a_grid_share_a_specimen(tmp_path, label, specimen):
    assert read(tmp_path, json.dumps(version_1([(label, 0, 0)])))[0].specimen == specimen


@pytest.mark.parametrize("saved_for", [{}, {"fov_width": 1300, "fov_height": 1300}])
def test_a_well_is_a_specimen_tiled_for_this_camera(tmp_path, saved_for):
    plate = useq.WellPlatePlan(
        plate="96-well",
        a1_center_xy=(0, 0),
        selected_wells=([0, 0], [0, 1]),
        well_points_plan={"rows": 1, "columns": 2} | saved_for,
    )
    found = read(tmp_path, useq.MDASequence(stage_positions=plate).yaml(), "plate.yaml")
    assert found == [("A1", -100, 0), ("A1", 100, 0), ("A2", 8900, 0), ("A2", 9100, 0)]


@pytest.mark.parametrize(
    "document",
    [
        {"stage_positions": [{"x": 1, "y": 2, "z": 3}, {"x": 400, "y": 5, "name": "b"}]},
        {"grid_plan": {"top": 300, "left": -100, "bottom": 0, "right": 450, "overlap": 10}},
        {"grid_plan": {"vertices": [[0, 0], [900, 0], [0, 500]]}},
        {
            "stage_positions": [
                {"x": 1000, "y": 0},
                {"x": 0, "y": 70, "sequence": {"grid_plan": {"width": 500, "height": 150}}},
            ],
            "grid_plan": {"rows": 2, "columns": 3},
        },
    ],
)
def test_a_sequence_goes_where_useq_itself_would(tmp_path, document):
    sequence = useq.MDASequence(**document)
    for owner in (sequence, *(position.sequence for position in sequence.stage_positions)):
        if owner and owner.grid_plan:
            owner.grid_plan.fov_width, owner.grid_plan.fov_height = FIELD_UM
    wanted = [(event.x_pos, event.y_pos) for event in sequence]
    for name, text in [
        ("typed.YML", yaml.safe_dump(document)),
        ("saved.yaml", sequence.yaml()),
        ("saved.json", sequence.model_dump_json()),
    ]:
        assert [place[1:] for place in read(tmp_path, text, name)] == wanted


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not valid JSON"),
        ("x,y\n1,2", "not valid JSON"),
        ("{}".encode("utf-16"), "not UTF-8"),
        ("[]", "no positions"),
        ('{"map": {}}', "lacks 'stagepositions'"),
        (json.dumps(version_1([("a", "1,5", 0)])), "'1,5'"),
        (json.dumps(version_1()).replace('"AXES": 2', '"AXES": 1'), "0 XY stages"),
        ('[{"x": 1}]', "needs an x and a y"),
        ('{"stage_positions": [{"x": 1, "y": 1}], "grid": {"rows": 2}}', "ignore 'grid'"),
        ('{"grid_plan": {"rows": 2, "columns": 2}}', "needs an x and a y"),
        ('{"grid_plan": {"top": 0, "left": 0, "bottom": 1e9, "right": 1e9}}', "1 to 1,000"),
        ('{"grid_plan": {"rows": 0, "columns": 2}}', "ignore 'rows'"),
        ('[{"x": "left", "y": 0}]', "not a useq sequence"),
    ],
)
def test_a_bad_list_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)
