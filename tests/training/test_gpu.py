import pytest

import detector
from tests.support import needs_cuda

pytestmark = needs_cuda


@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed", "32-true"])
def test_a_gpu_run_learns_and_is_extended_on_the_cpu(shapes, tmp_path, capsys, precision):
    keys = {"backbone": "csp_n", "image_size": [96, 128], "trainer.precision": precision}
    run = detector.train(data=shapes, epochs=8, out=tmp_path, **keys)
    assert f"on cuda ({precision})" in capsys.readouterr().out
    assert run.map50 > 0.8
    assert detector.evaluate(model=run, data=shapes).map == pytest.approx(run.map, abs=1e-3)
    assert (
        detector.train(resume=run.folder, epochs=9, trainer={"accelerator": "cpu", "precision": "32-true"}).map50 > 0.8
    )
