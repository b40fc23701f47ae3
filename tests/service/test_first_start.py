import os
import signal
import subprocess
import sys

import psutil

from testbed.waiting import wait_for


def test_a_processor_that_waits_for_slow_compiling_does_not_look_frozen(tmp_path):
    code = "from anabranch_service.processing.kernels import load_kernels; load_kernels()"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", code], env=environment, process_group=0) as started:
        try:
            processor = psutil.Process(started.pid)
            wait_for(lambda: len(processor.children()) > 1, "the helpers")
            for helper in processor.children():
                helper.suspend()
            before = processor.num_ctx_switches().voluntary
            assert wait_for(lambda: processor.num_ctx_switches().voluntary > before + 30, "signs of life")
        finally:
            os.killpg(started.pid, signal.SIGKILL)
