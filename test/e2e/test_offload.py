"""LLVM's own libomptarget, on the test driver."""

import cuda_support as cuda
from harness import ABORT_SOON, build, line_of, verdicts


def test_a_target_region_that_waits_for_its_context_is_reported_at_its_line(job):
    target = ("-fopenmp-targets=nvptx64-nvidia-cuda", "-Xopenmp-target", "-march=sm_80")
    program = build("offload.c", "-fopenmp", *target, f"--cuda-path={cuda.toolkit()}", "-w", compiler="clang")
    (job.directory / "libcuda.so").symlink_to(cuda.driver())
    environment = {"LD_LIBRARY_PATH": job.directory, "FAKE_CUDA_HANG": "cuDevicePrimaryCtxRetain:sleep"}

    assert job.run(program, env=environment, **ABORT_SOON | {"timeout": "1s"}).status == 124
    report, line = job.report(), line_of("offload.c", "TARGET")
    assert verdicts(report) == [("stall", [0])]
    assert (report["findings"][0]["location"]["function"], report["findings"][0]["location"]["line"]) == (
        "offload",
        line,
    )
    screen = "\n".join(job.hangtrap("report").stdout.splitlines()[:24])
    assert "cuDevicePrimaryCtxRetain" in screen and f"offload.c:{line}" in screen and "libomptarget" in screen
