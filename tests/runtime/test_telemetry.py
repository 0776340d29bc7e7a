import os
import subprocess
import sys

WATCH_THE_IMPORT = """
import os, sys
seen = []
sys.addaudithook(lambda event, given: event == "import" and given[0] == "onnxruntime" and seen.append(dict(os.environ)))
import detector.runtime.backends.onnx_runtime
print(seen[0].get("ORT_DISABLE_TELEMETRY"), os.environ.get("ORT_DISABLE_TELEMETRY"))
"""


def test_onnx_runtime_starts_without_telemetry_and_the_environment_stays_as_it_was():
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    printed = subprocess.check_output([sys.executable, "-c", WATCH_THE_IMPORT], env=environment, text=True)
    assert printed.split() == ["1", "None"]
