"""Readers test their guesses on the values, whatever the names, separators and language."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cmiml_numba as cm
from cmiml_numba.cli.main import main
from cmiml_numba.data.frames.groups import Agreement
from cmiml_numba.data.tag_choice import described_names
from tests.formats.tagging import heard, photos, save, slides, story, table, tags_of

pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.usefixtures("in_a_folder")]
NAN = np.nan
LISTS = [["bees", "crops"], ["soil"], ["crops"], ["crops", "robots"], ["soil", "water"], ["bees"]]


def documents(header, *columns, **options):
    rows = [[story(k), *cells] for k, cells in enumerate(zip(*columns, strict=True))]
    return cm.read(table("Inhalt," + header, rows), **options)


def rows_of(found):
    return list(tags_of(found).values())


@pytest.mark.parametrize(
    "form", ["<|><|>", "[|][|]", "#| #|", "|/|", "| + |", "|::|", "|、|", "| - |", "|·|"]
)
def test_any_sign_may_join_tags(form):
    start, gap, end = form.split("|")
    assert rows_of(documents("Themen", [start + gap.join(tags) + end for tags in LISTS])) == LISTS


@pytest.mark.parametrize("gap", " _")
def test_words_that_recur_in_many_combinations_are_tags(gap):
    cells = [
        "clear forest",
        "clear forest water",
        "forest haze",
        "cloudy",
        "clear forest road",
        "forest haze road water",
    ]
    cells += ["clear field forest", "field forest water", "clear field forest road water"]
    assert rows_of(documents("tags", [cell.replace(" ", gap) for cell in cells])) == [*map(str.split, cells)]


@pytest.mark.parametrize(
    "names",
    [
        ["red fox", "grey fox", "red deer"],
        ["very positive", "positive", "negative", "very negative", "neutral"],
        ["Sci/Tech", "World", "AC/DC"],
        ["lung_aca", "lung_n", "colon_aca", "colon_n"],
        ["/m/01", "/m/02"],
    ],
)
def test_families_of_names_stay_whole(names):
    assert rows_of(documents("label", names)) == [[name] for name in names]


def test_folders_may_name_several_tags():
    assert cm.read(photos("sea/1.jpg", "sea+sky/2.jpg", "sky/3.jpg")).labels.tolist() == [
        [1, 1],
        [1, 0],
        [0, 1],
    ]


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("title", ["tags", "Stichwörter"])
def test_other_columns_are_not_used_and_a_line_says_so(title, delimiter, capsys):
    rows = [[k, f"2020-01-0{k}", "+".join(tags), "blurred" * (k == 2), k / 7] for k, tags in enumerate(LISTS)]
    data = slides(*range(6)), table(f"Nr,Datum,{title},Remarks,size", rows, delimiter=delimiter)
    found = cm.read(*data)
    assert (rows_of(found), found.subset([2]).columns["Remarks"]) == (LISTS, ["blurred"])
    main(["info", data[0], "--tags", data[1]])
    said = capsys.readouterr().out
    assert f"Columns: ids 'Nr'; tags '{title}'; not used 'Datum', 'Remarks', 'size'\n" in said
    assert "separated by '+'" in said


@pytest.mark.parametrize("title", ["pid", "Proband", "患者"])
@pytest.mark.parametrize("form", ["{}", "P-{}"])
def test_patients_are_found_by_any_name(title, form):
    patients, kinds = [form.format(k // 2 + 2) for k in range(16)], [k // 2 % 2 for k in range(16)]
    rows = [[f"{k:x}", patients[k], "uv"[k // 8], kinds[k]] for k in range(16)]
    found = cm.read(slides(*(row[0] for row in rows)), table(f"slide,{title},site,label", rows))
    assert (found.groups, list(found.columns)) == (patients, ["site"])
    assert documents(f"{title},label", patients, kinds).groups == patients
    found = cm.read(
        table(f"bag,{title},f,label", [[bag, patient, 0.5, kind] for bag, patient, _, kind in rows] * 2)
    )
    assert (found.groups, found.feature_names) == (patients, ["f"])


@pytest.mark.parametrize("form", ["train/patient{}/study{}/view.jpg", "K{}/{}.jpg", "scan_{}_{}.jpg"])
def test_patients_are_found_in_paths(form):
    rows = [[form.format(k // 2, k % 2), "Female", k // 2 % 2, k // 6] for k in range(12)]
    groups = cm.read(photos(*(row[0] for row in rows)), table("Path,Sex,Edema,Fracture", rows)).groups
    assert groups[::2] == groups[1::2] and len(set(groups)) == 6


def test_ids_that_repeat_are_groups_even_if_their_tags_differ():
    patients = [str(k // 2 + 2) for k in range(12)]
    assert documents("pid,label", patients, ["tumor", "normal"] * 6).groups == patients


def test_chance_sites_and_other_names_for_the_classes_are_no_groups():
    rng = np.random.default_rng(0)
    classes = rng.integers(20, size=200)
    agreement = Agreement(np.eye(20)[classes])
    assert not any(agreement.holds(rng.integers(70, size=200).astype(str)) for _ in range(50))
    assert not agreement.holds(classes.astype(str)) and not agreement.holds((classes // 5).astype(str))


def test_an_answer_says_whether_its_row_holds():
    found = documents("label,answer", ["farm"] * 4, ["accept", "reject", "ignore", "accept"])
    assert_array_equal(found.labels.T, [[1, 0, NAN, 1]])
    with pytest.raises(ValueError, match="'Urteil', with 'falsch erkannt', 'passt', may say whether"):
        documents("label,Urteil", ["farm"] * 4, ["passt", "falsch erkannt"] * 2)


def test_where_absence_is_written_down_a_tag_with_no_row_is_unknown():
    data = slides(*"abc"), save("t.csv", "id,tag,present\na,cat,1\na,dog,0\nb,dog,1\nc,cat,?\n")
    assert_array_equal(cm.read(*data).labels, [[1, 0], [NAN, 1], [NAN, NAN]])
    assert_array_equal(cm.read(*data, uncertain="absent").labels, [[1, 0], [0, 1], [0, 0]])


@pytest.mark.parametrize(("yes", "no"), [("✓", ""), ("✔️", "✗"), ("☑", "☐"), ("✅", "x"), ("●", "")])
def test_symbols_are_marks(yes, no):
    assert documents("a,b", [yes, no, yes], [no, no, yes]).labels.tolist() == [[1, 0], [0, 0], [1, 1]]


@pytest.mark.parametrize("word", ["pending", "n.d.", "k.A."])
def test_words_for_not_yet_known_are_no_classes(word):
    assert_array_equal(documents("label", ["p", "q", word]).labels, [[1, 0], [0, 1], [NAN, NAN]])


@pytest.mark.parametrize("last", [["Total", 10, 2.5, 2], ["Yhteensä", 10, 10, 2]])
def test_a_last_row_of_sums_and_means_is_no_item(last):
    rows = [[f"b{k}", k, k, k % 2] for k in range(1, 5)]
    assert len(cm.read(table("bag,f,g,cat", [*rows, last]))) == 4


def test_rows_without_items_give_no_classes():
    found = cm.read(
        slides("p0_a", "p0_b"), save("t.csv", "patient,stage\np0.zip,pN1\np0_a.tif,macro\np0_b.wav,micro\n")
    )
    assert found.tags.classes == [found.label_names] == [["macro", "micro"]]


def test_a_row_joins_by_its_whole_path():
    for name in "123":
        save(f"letters/2019/{name}.txt", story(name))
    save("t.csv", "file,tags\n2019/1.txt,delay\n2019/2.txt,staff\n2020/1.txt,refund\n2020/3.txt,delay\n")
    assert_array_equal(cm.read("letters", "t.csv").labels, [[1, 0], [0, 1], [NAN, NAN]])
    with pytest.raises(ValueError, match=r"'siteA/1\.svs' and 'siteB/1\.svs' both match"):
        cm.read(slides(1), save("t.csv", "slide,label\nsiteA/1.svs,tumor\nsiteB/1.svs,normal\n"))


@pytest.mark.parametrize("dois", [["10.1/a", "10.1/a", *"bcde"], ["", "", *"bcde"]])
@pytest.mark.parametrize(
    "titles", ["Abstract,Author Keywords", "Abstract Note,Manual Tags", "Résumé,Mots-clés"]
)
def test_a_shared_or_missing_doi_merges_no_documents(dois, titles):
    rows = [
        ["journalArticle", f"Title {k}", 2020, dois[k], story(k), "; ".join(LISTS[k]), ""] for k in range(6)
    ]
    found = cm.read(table(f"Type,Title,Year,DOI,{titles},Automatic Tags", rows))
    assert (rows_of(found), list(map(len, found.passages))) == (LISTS, [2] * 6)


def test_codes_with_any_name_join_two_tables():
    path = table("Inhalt,Kennung", [[story(k), f"K{k}"] for k in range(2)])
    assert tags_of(cm.read(path, save("u.csv", "Nr,Thema\nK1,q\nK0,p\n"))) == {"K0": ["p"], "K1": ["q"]}


def test_placeholders_and_empty_columns_are_no_text():
    rows = [[k, "[No abstract]" if k < 3 else story(k), ";".join(tags)] for k, tags in enumerate(LISTS)]
    assert cm.read(table("id,abstract,tags", rows)).bag_ids == ["3", "4", "5"]
    with pytest.raises(ValueError, match="'text' holds no text"):
        cm.read(save("t.csv", "id,text,tags\na,,p\nb,,q\n"))


@pytest.mark.parametrize(
    "head",
    ["---\ntitle: A\ntags:\n  - soil\n---\n", '+++\r\ntags = ["soil"]\r\n+++\r\n', "Thèmes : soil, eau\n"],
)
def test_a_header_is_no_part_of_the_text(head):
    save("notes/a.md", head + "Ann: it rained.")
    assert cm.read("notes", save("t.csv", "id,tags\na,soil\n")).passages == [["Ann: it rained."]]


def test_files_and_folders_are_left_out_by_a_pattern():
    names = ["Beach/a.jpg", "Beach/a_mask.png", "Dogs/b.jpg", "Trash/c.jpg"]
    assert cm.read(photos(*names), exclude=["trash/", "*_mask.*"]).bag_ids == names[::2]
    assert cm.read(slides("a", "b_old"), exclude="*_old.npy").bag_ids == ["a"]
    for name in ("d/a.txt", "d/drafts/b.txt"):
        save(name, story(1))
    assert cm.read("d", exclude="drafts").bag_ids == ["a"]


def test_takeout_s_folders_are_not_taken_unasked():
    photos("Beach/a.jpg", "Trash/b.jpg")
    save("p/Trash/b.jpg.supplemental-metadata.json", json.dumps({"trashed": True}))
    assert cm.read("p").label_names == []


def test_what_is_not_read_is_refused_as_what_it_is():
    photos("a.jpg")
    for tags in (
        Path(save("labels/a.txt", "0 0.5 0.4 0.2 0.3\n")).parent,
        save("d.yaml", "nc: 1\nnames: [cat]\n"),
    ):
        with pytest.raises(ValueError, match="YOLO's format"):
            cm.read("p", tags)
    with pytest.raises(ValueError, match="no reader fits JSON with the keys 'shapes'"):
        cm.read("p", save("a.json", '{"shapes": []}'))
    save("clips/a.wav", "")
    save("clips/a.selections.txt", "Selection\tView\tBegin Time (s)\n1\tSpectrogram 1\t0.5\n")
    with pytest.raises(ValueError, match="sound is not read.*features"):
        cm.read("clips")


def test_columns_without_a_header_are_chosen_by_position():
    data = slides(*"abcd"), save("t.csv", "a,Tumor,IDC\nb,Normal,DCIS\nc,Tumor,DCIS\nd,Normal,IDC\n")
    with pytest.raises(ValueError, match="no header.*column 1, column 2"):
        cm.read(*data)
    assert cm.read(*data, label_columns=["1"]).label_names == ["Normal", "Tumor"]


def test_previews_are_no_photos_and_micrometres_no_pixels():
    photos("visualization/a.jpg")
    Path("p/features").mkdir()
    with h5py.File("p/features/a.h5", "w") as file:
        file["feats"], file["coords"] = np.ones((4, 2)), 256 * np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
        file.attrs["unit"] = "um"
    with pytest.raises(ValueError, match="name one of its subfolders 'features'"):
        cm.read("p")
    with pytest.warns(UserWarning, match="no outlines.*'a in um'"):
        cm.write_heat_maps(cm.read("p/features"), np.ones((4, 1)), "maps", ["tumor"])
    assert not list(Path("maps").rglob("*.geojson"))


def test_numeric_ids_in_arff_are_no_features():
    attributes = "".join(f"@attribute {name} numeric\n" for name in ("image_id", "patient_id", "f", "cat"))
    found = cm.read(
        save("d.arff", f"@relation 'r: -C -1'\n{attributes}@data\n5,7,0.5,1\n6,7,1.5,0\n8,9,2.5,0\n")
    )
    assert (found.bag_ids, found.groups, found.feature_names) == (list("568"), list("779"), ["f"])


@pytest.mark.parametrize("ids", [["=1+1", "b"], ["=1+1", " =b", "-a"]])
def test_a_written_id_is_no_formula(ids):
    cm.write_dataset(cm.Dataset([[[0.5]]] * len(ids), bag_ids=ids), "t.csv")
    assert '\n" =1+1",' in Path("t.csv").read_text() and cm.read("t.csv").bag_ids == ids


def test_a_mat_cell_that_was_never_assigned_is_empty():
    with h5py.File("d.mat", "w", userblock_size=512) as file:
        cells = [file.create_dataset(f"#refs#/{name}", data=np.ones((2, 3))) for name in "ab"]
        cells[0].attrs["MATLAB_class"] = "double"
        cells[1].attrs.update(MATLAB_class="canonical empty", MATLAB_empty=1)
        file["bags"] = np.array([[cell.ref for cell in cells]], dtype=h5py.ref_dtype)
        file["bags"].attrs["MATLAB_class"] = "cell"
    with Path("d.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(116) + bytes(8) + b"\x00\x02IM")
    with pytest.raises(ValueError, match="cell 2.*empty"):
        cm.read_dataset("d.mat", labelled=False)


@pytest.mark.parametrize(
    "extra",
    [
        [["", "", "(kg)", ""]],
        [["-", "(free text)", "count", "(list)"]],
        [["Id", "Why?", "Mass", "Is it late?"]] * 2,
    ],
)
def test_units_and_questions_under_the_header_are_no_documents(extra):
    rows = [[f"d{k}", story(k), k + 0.5, k % 2] for k in range(8)]
    with pytest.warns(UserWarning, match="describe the columns.*'line 2'"):
        found = cm.read(table("id,text,weight,late", [*extra, *rows]))
    assert (found.bag_ids, found.labels.T.tolist()) == ([row[0] for row in rows], [[0, 1] * 4])


@pytest.mark.parametrize("first", [["d9", "about 3", ""], ["intro", "heavy", "p"]])
def test_an_untidy_first_row_is_still_data(first):
    rows = [[f"d{k}", story(k), k + 0.5, "pq"[k % 2]] for k in range(8)]
    path = table("id,text,weight,tags", [[first[0], "So it began.", *first[1:]], *rows])
    assert cm.read(path).bag_ids[0] == first[0]


def test_a_repeated_header_is_no_item_and_a_correction_keeps_it(capsys):
    rows = [
        ["a", story(1), "soil."],
        ["id", "text", "tags"],
        ["b", story(2), "ｓｏｉｌ; bees"],
        ["c", "So.", "soil"],
    ]
    assert tags_of(cm.read(table("id,text,tags", rows))) == {
        "a": ["soil"],
        "b": ["bees", "soil"],
        "c": ["soil"],
    }
    save("d.csv", "bag_id,label,present,position\na,soil,no,NA\nb,soil,no,\nc,bees,yes,0E+00\n")
    assert main(["correct", "t.csv", "--decisions", "d.csv", "--out", "o.csv"]) == 0
    assert "Columns: ids 'id'; text 'text'; tags 'tags'\n" in capsys.readouterr().out
    assert tags_of(cm.read("o.csv")) == {"a": [], "b": ["bees"], "c": ["bees", "soil"]}
    assert Path("o.csv").read_text("utf-8").count("id,text,tags") == 2


def test_comments_as_wide_as_the_table_are_no_header():
    save("t.csv", "#Sample,Subtype\n#STRING,STRING\n#1,1\nSAMPLE,KIND\na,LumA\nb,Basal\n")
    assert tags_of(cm.read(slides(*"ab"), "t.csv")) == {"a": ["LumA"], "b": ["Basal"]}


def features(header, *cells):
    """Six bags of three rows. Each of ``cells`` makes a cell from the numbers of the bag and the row."""
    rows = [[f"b{bag}", *(cell(bag, row) for cell in cells)] for bag in range(6) for row in range(3)]
    return cm.read(table(f"bag,{header}", rows))


def test_counters_and_empty_columns_are_no_features_and_no_labels():
    cells = lambda _, row: row + 1, lambda bag, row: bag + row / 4, lambda bag, _: bag % 2, lambda *_: ""
    found = features("Objekt,size,sick,Bemerkung", *cells)
    assert (found.feature_names, found.label_names) == (["size"], ["sick"])
    assert found.roles["Objekt"].role == found.roles["Bemerkung"].role == "not used"


def test_a_feature_of_0_and_1_just_before_the_labels():
    size, cat = lambda bag, row: bag + row / 4, lambda bag, _: bag % 2
    assert features("f1,f2,cat", size, lambda bag, _: bag // 3, cat).feature_names == ["f1", "f2"]
    with pytest.raises(ValueError, match="'bias' is 1 in every row.*label_columns="):
        features("size,bias,cat", size, lambda *_: 1, cat)
    with pytest.warns(UserWarning, match="may be the last feature.*'owl'"):
        found = features("size,owl,cat", size, lambda *_: 0, cat)
    cm.write_dataset(found, "w.csv")
    again, said = heard(cm.read, "w.csv")
    assert (again.label_names, said) == (["owl", "cat"], "")


@pytest.mark.parametrize(("kind", "form"), [("numeric", "{}"), ("{r0,r1,r2,r3,r4,r5}", "r{}")])
def test_an_arff_bag_id_may_have_any_name(kind, form):
    head = (
        f"@relation 'r: -C -1'\n@attribute Probe {kind}\n@attribute f real\n@attribute cat {{0,1}}\n@data\n"
    )
    save("d.arff", head + "".join(f"{form.format(k // 2)},{k}.5,{k // 2 % 2}\n" for k in range(12)))
    for found in (cm.read("d.arff"), cm.read("d.arff", labelled=False)):
        assert (found.bag_ids, found.feature_names) == (list(map(form.format, range(6))), ["f"])


def test_a_sorted_arff_feature_is_no_bag_id():
    head = "@relation 'r: -C -1'\n@attribute age real\n@attribute f real\n@attribute cat {0,1}\n@data\n"
    found = cm.read(save("d.arff", head + "".join(f"{k // 2},{k}.5,{k % 2}\n" for k in range(12))))
    assert (len(found), found.feature_names) == (12, ["age", "f"])


def test_label_studio_s_skipped_tasks_are_unknown():
    rows = [[1, 1, "a", "cat", False], [2, 1, "b", "", True], [3, 1, "c", "dog", False]]
    found = cm.read(slides(*"abc"), table("annotation_id,annotator,image,choice,was_cancelled", rows))
    assert_array_equal(found.labels, [[1, 0], [NAN, NAN], [0, 1]])


def test_columns_with_the_same_two_words_are_classes():
    found = documents("Deniz,Orman", ["Evet", "Hayır"] * 2, ["Evet", "Evet", "Hayır", "Hayır"])
    assert rows_of(found)[1] == ["Deniz=Hayır", "Orman=Evet"]


def test_counts_that_never_vary_are_no_tags():
    rows = [[k, 1, 0, ";".join(tags)] for k, tags in enumerate(LISTS)]
    assert rows_of(cm.read(slides(*range(6)), table("file,count,part,seen", rows))) == LISTS
    rows = [[k, 1, 0, json.dumps({"animal": tags[0]})] for k, tags in enumerate(LISTS)]
    with pytest.raises(ValueError, match="column 'seen' has .*give plain names"):
        cm.read("s", table("file,count,part,seen", rows))


@pytest.mark.parametrize("end", ["\n", "\r"])
@pytest.mark.parametrize(
    "values", [[{"P": 1.0, "Q": 0.0}, {"P": True, "Q": 1}], [[[0, 3, "P"]], [[0, 3, "Q"], [4, 7, "P"]]]]
)
def test_marks_by_name_and_spans_give_their_tags(values, end):
    lines = [json.dumps({"text": story(k), "label": value}) + end for k, value in enumerate(values)]
    assert rows_of(cm.read(save("d.jsonl", "".join(lines)))) == [["P"], ["P", "Q"]]


def test_scores_are_no_part_of_a_name():
    with pytest.raises(ValueError, match=r"a score in its cell, as in 'cat \(90%\)'.*'confidence'"):
        documents("tags", [f"cat ({90 + k}%), dog ({60 + k}%)" for k in range(4)])
    assert documents("dose", ["dose 0.1", "dose 0.2", "dose 0.5"] * 4).labels.shape == (12, 3)


@pytest.mark.parametrize("colon", [": ", ":\xa0", "\xa0: ", "："])
def test_any_colon_and_space_part_a_new_tag_from_its_description(colon):
    assert described_names([f"Fonds K{colon}a photo", "16:9"]) == {"Fonds K": "a photo", "16:9": ""}
