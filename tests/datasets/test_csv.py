import csv
import io

import pytest

from detector.core.errors import InputError
from detector.datasets.reading import NoLabelsError
from tests.datasets.writers import CORNERS, ROW, notes_of, objects_in, tensorflow_csv

CAT = [("cat", CORNERS)]
HEADER = "filename,width,height,class,xmin,ymin,xmax,ymax\n"


@pytest.mark.parametrize("at", ["", "boxes.csv"])
@pytest.mark.parametrize(
    "text",
    [
        "a.jpg,10,20,50,60,cat",
        "/home/me/a.jpg,10,20,50,60,cat,100,80",
        "a.jpg,cat,10,20,50,60",
        "a.jpg,100,80,cat,10,20,50,60",
        "cat,10,20,40,40,a.jpg,100,80",
        "TRAIN,gs://bucket/a.jpg,cat,0.1,0.25,,,0.5,0.75,,",
        "gs://bucket/a.jpg,cat,0.1,0.25,,,0.5,0.75,,",
        "filename,width,height,class,x,y,box_width,box_height\na.jpg,100,80,cat,10,20,40,40",
        "filename,width,height,class,xmin,ymin,bbox_width,bbox_height\na.jpg,100,80,cat,10,20,40,40",
        "Filename;Width;Height;Roi.X1;Roi.Y1;Roi.X2;Roi.Y2;ClassId\na.jpg;100;80;10;20;50;60;cat",
        "id,name,xmin,ymin,xmax,ymax\na.jpg,cat,10,20,50,60",
        "id,image_names,label,xmin,ymin,xmax,ymax\n7,a.jpg,cat,10,20,50,60",
        '"image","xmin","ymin","xmax","ymax","label"\n"a.jpg",10.0,20.0,50.0,60.0,"cat"',
        ",image_id,class_id,class_name,x_min,x_max,y_min,y_max\n0,a,3,cat,10,50,20,60",
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\ncat,10,20,40,40,a.jpg,100,80",
        "File Name, Label, X, Y, Width, Height\na.jpg, cat, 10, 20, 40, 40",
        "image,class,cx,cy,w,h\na.jpg,cat,0.3,0.5,0.4,0.5",
        'image_id,width,height,bbox,label\na,100,80,"[10.0, 20.0, 40.0, 40.0]",cat',
        "Filename;Annotation tag;Upper left corner X;Upper left corner Y;Lower right corner X;Lower right corner Y\n"
        "a.jpg;cat;10;20;50;60",
    ],
)
def test_layouts(read, text, at):
    dataset = read({"a.jpg": None, "boxes.csv": text}, at)
    assert (dataset.format, objects_in(dataset)) == ("csv", {"train": {"a": CAT}})


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("above", ["", "sep=;\n", "Boxes, final; from May\n\n", "Boxes;;;;;;;\n;;;;;;;\n"])
@pytest.mark.parametrize("has_header", [True, False])
def test_a_table_saved_by_a_spreadsheet(read, separator, above, has_header):
    text = io.StringIO()
    rows = [["a.jpg", 100, 80, "cat; big, wild", "10,5", 20, "50,25", 60], [""] * 8, ["b.jpg", 100, 80, *[""] * 5]]
    csv.writer(text, delimiter=separator).writerows([HEADER.strip().split(",")] * has_header + rows)
    dataset = read({"a.jpg": None, "b.jpg": None, "boxes.csv": "\ufeff" + above + text.getvalue()})
    assert objects_in(dataset) == {"train": {"a": [("cat; big, wild", [10.5, 20, 50.25, 60])], "b": []}}


def test_joined_files_and_a_column_of_splits(read):
    header = "file,split,class,xmin,ymin,xmax,ymax\n"
    text = f"{header}a.jpg,train,10,10,20,50,60\n{header}b.jpg,valid,2.0,10,20,50,60\n"
    dataset = read({"a.jpg": None, "b.jpg": None, "all.csv": text})
    assert objects_in(dataset) == {"train": {"a": [("10", CORNERS)]}, "val": {"b": [("2", CORNERS)]}}
    assert dataset.class_names == ("2", "10")


@pytest.mark.parametrize("row", ["a.jpg,10,20,50,60,3", "a.jpg,30,10,20,50,60\na.jpg,3,0,0,9,9"])
def test_the_order_of_the_corners_tells_a_numbered_class_from_them(read, row):
    assert objects_in(read({"a.jpg": None, "boxes.csv": row}))["train"]["a"][0][1] == CORNERS


def test_the_whole_table_beside_its_splits_puts_no_test_image_into_training(read):
    tables = {"all": "abc", "train_labels": "a", "test_labels": "b"}
    files = {f"{name}.csv": tensorflow_csv({f"{stem}.jpg": CAT for stem in stems}) for name, stems in tables.items()}
    dataset = read(files | {f"{stem}.jpg": None for stem in "abc"})
    assert objects_in(dataset) == {"train": {"a": CAT, "c": CAT}, "val": {"b": CAT}}


def test_a_competition_with_one_class_and_withheld_test_labels(read):
    files = {
        "train.csv": 'image_id,width,height,bbox,source\na,100,80,"[10, 20, 40, 40]",farm',
        "test.csv": "image_id\nb",
        "sample_submission.csv": 'image_id,bbox\nb,"0 0 5 5"',
    }
    dataset = read(files | {"train/a.jpg": None, "test/b.jpg": None})
    assert objects_in(dataset) == {"train": {"a": [("object", CORNERS)]}}


@pytest.mark.parametrize("at", ["", "train/labels/detections.csv"])
def test_open_images(read, at):
    rows = [f"{image},xclick,/m/01yrx,1,0.1,0.5,0.25,0.75,{group}" for image, group in ["a0", ("a", -1), "a1"]]
    rows += [f"{index:016x},xclick,/m/0bt9lr,1,0,1,0,1,0" for index in range(9)]
    files = {
        "train/labels/detections.csv": "\n".join(
            ["ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,IsGroupOf", *rows]
        ),
        "train/labels/classifications.csv": "ImageID,Source,LabelName,Confidence\na,verification,/m/01yrx,1",
        "train/metadata/classes.csv": "LabelName,DisplayName\n/m/0bt9lr,Dog\n/m/01yrx,cat",
    }
    dataset = read(files | {"train/data/a.jpg": None}, at)
    assert objects_in(dataset) == {"train": {"a": [*CAT, *CAT, ("ignore cat", CORNERS)]}}
    assert dataset.class_names == ("cat",)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('a.jpg,10,20,50,60,cat\na.jpg,10,20,50,60,"cat\na.jpg,1,2,5,6,cat', "after line 1: .* left open"),
        ("a.jpg,3,10,20,50,60", "Add a header"),
        ("file,animal,xmin,ymin,xmax,ymax\na.jpg,cat,10,20,50,60", r"\(animal\) holds the classes"),
        ("file,class,x,y,w,h\na.jpg,cat,0.3,0.5,0.4,0.5", "box_format=cxcywh"),
        (HEADER + 'a.jpg,100,80,cat,10,20,"1,050",60', "line 2: .* thousands or decimals"),
        (HEADER + "a.jpg,100,80,cat,10,5,20,50,60", "line 2: 9 cells"),
        (HEADER + "a.jpg,100,80,cat,10,20,50", "line 2: '' is not a number"),
        (HEADER + "a.jpg,100,80,,10,20,50,60", "line 2: the class name is missing"),
    ],
)
def test_what_could_be_misread_is_refused(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read({"a.jpg": None, "boxes.csv": text})


@pytest.mark.parametrize(
    "text", ["file,top_y,left_x,low_y,right_x,kind\na.jpg,20,10,60,50,cat", "file,x1,y1,x2,y2,x3,y3\na.jpg,1,2,3,4,5,6"]
)
def test_columns_of_unknown_meaning_are_not_guessed(read, text):
    with pytest.raises(NoLabelsError, match=r"starts with `file,.* nearest layout that can be read is CSV"):
        read({"a.jpg": None, "boxes.csv": text})


def test_a_table_beside_another_format_is_read_on_request(read):
    files = {"a.jpg": None, "a.txt": ROW, "boxes.csv": tensorflow_csv({"a.jpg": CAT})}
    dataset = read(files)
    assert dataset.format == "yolo" and "data_format=csv" in notes_of(dataset)
    assert read(files, format="csv").class_names == ("cat",)
