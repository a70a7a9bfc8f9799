"""Every pod preset's programs, lowered for its slice at full size. This needs no libtpu, and so is never skipped."""

import math
import re

import jax
import pytest
from jaxplay.configs import list_presets

from jaxplay.config import load_config, validate
from jaxplay.devices.tpus import Hardware, Slice
from jaxplay.models.grouped_matmul import Tiling
from jaxplay.models.shapes import SHAPES
from jaxplay.runtime.planning import fit
from jaxplay.runtime.planning.lowering import abstract_mesh, lower_programs
from jaxplay.runtime.settings import ModelSettings, Settings
from jaxplay.sampling import SamplerConfig
from tests.tiny import tiny_model

PODS = [(name, tpu) for name, summary in list_presets().items() for tpu in re.findall(r"v\d[ep]?-\d+", summary)]
_checked = set()


def plan_of(preset, tpu):
    settings = validate(load_config(preset))[0]
    outside_models = tuple(SHAPES[name] for name in settings.outside_checkpoints)
    return fit(settings, SHAPES[settings.model.name], Slice.parse(tpu).hardware, outside_models)


def kernels_in(text):
    return " ".join(re.findall(r'kernel_name = "(\w+)"', text))


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "tpu"), PODS)
def test_a_pod_preset_lowers_with_its_kernels_its_pool_donated_and_no_logits_for_a_whole_row(preset, tpu):
    plan = plan_of(preset, tpu)
    assert plan.fits and "xla" not in plan.kernels.values()
    s = plan.settings
    programs = (plan.model, plan.outside_models, tpu, s.mesh, s.sampler, s.grpo, s.lora, len(s.trained_weights))
    if programs in _checked:  # Several presets differ only in their method.
        return
    lowered = {name: program for name, program, _ in lower_programs(plan, abstract_mesh(plan))}

    for suffix, engine in plan.engines.items():
        for name in ("page copy", "prefill", "decode"):
            text, pool = lowered[name + suffix].as_text(), jax.tree.leaves(lowered[name + suffix].args_info[0][1])
            assert len(pool) >= engine.model.layers and all(array.donated for array in pool)
            assert len(re.findall(r"tf\.aliasing_output|jax\.buffer_donor", text)) == len(pool)
            assert ("ragged_paged_attention" in kernels_in(text)) == (name != "page copy")

    rows, vocab = s.grpo.rows_per_device * plan.hardware.devices // s.mesh.tensor, plan.model.vocab_size
    for name in (name for name in lowered if name.startswith("update") or "scoring" in name):
        text = lowered[name].as_text()
        shapes = {tuple(map(int, dims.split("x"))) for dims in re.findall(r"tensor<([\dx]+)x[a-z]", text)}
        logits = [math.prod(shape) // vocab for shape in shapes if vocab in shape and plan.model.width not in shape]
        assert 0 < max(logits) <= rows * s.grpo.logit_chunk < rows * s.grpo.row_tokens
        assert "splash_mha_fwd" in kernels_in(text)
        if name.startswith("update"):
            assert "splash_mha_dq" in kernels_in(text) and "splash_mha_dkv" in kernels_in(text)
            assert kernels_in(text).count("splash_mha_fwd") == (1 + (s.grpo.remat == "always")) * (
                1 + bool(plan.model.window)
            )
    _checked.add(programs)


def test_every_preset_is_for_a_cpu_or_names_its_slice():
    assert {name for name, summary in list_presets().items() if "CPU" not in summary} == {name for name, _ in PODS}


def test_plan_names_the_programs_that_it_lowers_and_their_kernels(jaxplay, tiny_folder):
    sizes = [
        "--config.sampler.max_context=128",
        "--config.sampler.max_sequences=1",
        "--config.sampler.prefill_tokens=8",
    ]
    model = f"--config.model.name={tiny_folder}"
    result = jaxplay("plan", "examples/grpo.py", "--tpu", "v6e-4", "--lower", "--json", model, *sizes)
    assert result.status == 0, result.err
    assert {"update", "optimizer", "weight transfer", "page copy", "prefill", "decode"} <= {*result.lines[0]["lowered"]}
    assert result.lines[0]["kernels"] == {f"{use} attention": "xla" for use in ("training", "prefill", "decode")}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_gpu_multiplies_in_the_dtype_that_was_asked_for(dtype):
    settings = Settings(model=ModelSettings(dtype=dtype), sampler=SamplerConfig(1024, 2))
    plan = fit(settings, tiny_model().config, Hardware(1, 1, 2**33, "NVIDIA H100", "cuda"))
    lowered = {name: program for name, program, _ in lower_programs(plan, abstract_mesh(plan))}
    for name in ("update", "prefill", "decode"):
        precisions = re.findall(r"dot_general.*precision = \[(\w+)", lowered[name].as_text())
        assert set(precisions) == {"HIGHEST" if dtype == "float32" else "DEFAULT"}


@pytest.mark.parametrize(
    ("rows", "cores", "product", "tiles"),
    [
        (128, 2, (2048, 768), (2048, 384)),  # Qwen3-30B-A3B while it samples on a v5p: a tile for each core.
        (128, 2, (768, 2048), (768, 1024)),
        (512, 1, (2048, 768), (1024, 768)),
        (128, 2, (128, 128), (128, 128)),
    ],
)
def test_an_experts_matrix_is_cut_into_few_tiles(rows, cores, product, tiles):
    assert Tiling(rows, 2, cores)(4096, *product) == (rows, *tiles)
