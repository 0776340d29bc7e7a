import pytest

import detector
from tests.exporters.writing import untrained_checkpoint


@pytest.fixture(scope="module")
def keys(tmp_path_factory, few_shapes):
    model = untrained_checkpoint(tmp_path_factory.mktemp("model"), "gridbox")
    return {"model": model, "source": few_shapes / "images" / "val", "runs": 1, "threads": 1}


def test_a_checkpoint_is_timed_beside_each_precision(keys, capsys):
    timing, lines = detector.benchmark(**keys), capsys.readouterr().out.splitlines()
    assert list(timing.precisions) == ["onnx fp32", "onnx fp16", "onnx int8"]
    [latencies], [sizes] = ([line.split()[-4:] for line in lines if line.startswith(row)] for row in ("file ", "file,"))
    assert latencies == [f"{each.latency_ms:.2f}" for each in (timing, *timing.precisions.values())]
    assert float(sizes[1]) > float(sizes[2]) > float(sizes[3])
    assert [each.name for each in keys["model"].parent.iterdir()] == ["model.ckpt"]


def test_an_export_is_timed_beside_those_of_its_name(keys, tmp_path, capsys):
    for precision in ("fp32", "fp16"):
        file = detector.export(model=keys["model"], precision=precision, parity=False, out=tmp_path)
    (tmp_path / "model.tflite").write_text("not a model")
    assert list(detector.benchmark(**keys | {"model": file}).precisions) == ["model.onnx"]
    assert "model.tflite is left out" in capsys.readouterr().err
    for wrong, message in (({"precision": "int8"}, "needs model-int8.onnx"), ({"format": "onnx"}, "a checkpoint")):
        with pytest.raises(detector.InputError, match=message):
            detector.benchmark(**keys | {"model": file} | wrong)
