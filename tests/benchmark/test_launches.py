"""Counting the launches of a compiled program, on one that is small enough to count by hand."""

import sys

import pytest

from mjxbigym.benchmark import compiled
from mjxbigym.benchmark.h100 import Program
from mjxbigym.benchmark.launches import Counts, find_launches, host_waits

PROGRAM = """
HloModule example

%write_row (all: f32[1000,100], other: bf16[1000,100], at: s32[]) -> f32[1000,100] {
  %all = f32[1000,100]{1,0} parameter(0)
  %other = bf16[1000,100]{1,0} parameter(1)
  %at = s32[] parameter(2)
  %row = bf16[1,100]{1,0} dynamic-slice(%other, %at, %at), dynamic_slice_sizes={1,100}
  %wide = f32[1,100]{1,0} convert(%row)
  ROOT %written = f32[1000,100]{1,0} dynamic-update-slice(%all, %wide, %at, %at)
}

%body (carry: (f32[1000,100], bf16[1000,100], s32[])) -> (f32[1000,100], bf16[1000,100], s32[]) {
  %carry = (f32[1000,100]{1,0}, bf16[1000,100]{1,0}, s32[]) parameter(0)
  %a = f32[1000,100]{1,0} get-tuple-element(%carry), index=0
  %b = bf16[1000,100]{1,0} get-tuple-element(%carry), index=1
  %i = s32[] get-tuple-element(%carry), index=2
  %fused = f32[1000,100]{1,0} fusion(%a, %b, %i), kind=kLoop, calls=%write_row, metadata={op_name="row"}
  ROOT %next = (f32[1000,100]{1,0}, bf16[1000,100]{1,0}, s32[]) tuple(%fused, %b, %i)
}

ENTRY %main (start: (f32[1000,100], bf16[1000,100], s32[]), m: bf16[8000,4000]) -> f32[4000,4000] {
  %start = (f32[1000,100]{1,0}, bf16[1000,100]{1,0}, s32[]) parameter(0)
  %m = bf16[8000,4000]{1,0} parameter(1)
  %x = f32[2,8,8,4]{3,2,1,0} parameter(2)
  %g = f32[2,8,8,6]{3,2,1,0} parameter(3)
  %loop = (f32[1000,100]{1,0}, bf16[1000,100]{1,0}, s32[]) while(%start), condition=%unread, body=%body, \
backend_config={"known_trip_count":{"n":"7"}}
  %dk = (f32[6,3,3,4]{3,2,1,0}, u8[999]{0}) custom-call(%x, %g), dim_labels=b01f_o01i->b01f, \
custom_call_target="__cudnn$convBackwardFilter"
  ROOT %mm = (f32[4000,4000]{1,0}, s8[999]{0}) custom-call(%m, %m), custom_call_target="__cublas$lt$matmul", \
backend_config={"dot_dimension_numbers":{"lhs_contracting_dimensions":["0"],"rhs_contracting_dimensions":["0"]}}
}
"""


def test_a_program_is_counted_as_by_hand():
    row, convolution, product = find_launches(PROGRAM)
    assert row.source == "row"
    assert row.times == 7
    assert row.bytes == 200 + 4 + 400
    assert convolution.bytes == 4 * (2 * 64 * 4 + 2 * 64 * 6 + 6 * 9 * 4)
    assert convolution.flop == 2 * (2 * 64 * 6) * (9 * 4)
    assert product.bytes == 2 * 64_000_000 + 64_000_000
    assert product.flop == 2 * 8000 * 4000**2
    counts = Counts.of([row, convolution, product])
    assert counts.launches == 9
    assert counts.floor_ms == pytest.approx(8 * 0.004 + 256e9 / 800e12 * 1000)


@pytest.mark.parametrize(("working_bytes", "fits"), [(12e9, True), (14e9, False)])
def test_the_main_job_must_fit_24_gb_with_its_replay(run, monkeypatch, tmp_path, working_bytes, fits):
    """The replay and the weights take 11 GB. `make compile-check` does this with the real compiler."""
    monkeypatch.setattr(compiled, "find_h100", lambda: None)
    monkeypatch.setattr(compiled, "compile_for_h100", lambda *_, **__: Program(PROGRAM, working_bytes))
    said = run("bench", "suite=compiled", "rows=[compiled_step]", "agents=[drqv2]")
    assert ("These are counts, not timings" if fits else "These checks failed") in said
    assert next(tmp_path.glob("benchmarks/*/step_update.hlo")).read_text() == PROGRAM


def test_without_the_compiler_the_suite_says_how_to_get_it(run):
    if any(name.startswith("jax_plugins.xla_cuda") for name in sys.modules):
        pytest.skip("JAX's CUDA plugin is installed")
    assert "make bench-compiled" in run("bench", "suite=compiled")


@pytest.mark.parametrize(
    ("instruction", "waits"),
    [
        ('while(%a), condition=%c, body=%b, backend_config={"known_trip_count":{"n":"3"}}', 0),
        ("while(%a), condition=%c, body=%b", 1),
        ("conditional(%a, %a, %a), true_computation=%b, false_computation=%c", 1),
        ('custom-call(%a), custom_call_target="xla_ffi_python_gpu_callback"', 1),
        ('custom-call(%a), custom_call_target="__cublas$gemm"', 0),
    ],
)
def test_what_makes_a_card_wait_for_the_host_is_counted(instruction, waits):
    program = f"ENTRY %main (a: f32[]) -> f32[] {{\n  %a = f32[] parameter(0)\n  ROOT %r = f32[] {instruction}\n}}\n"
    assert host_waits(program) == waits
