"""What `ulp` reads from a function's name."""

import pytest

from lab.checks.numerics.names import infer


@pytest.mark.parametrize(
    ("symbol", "expected"),
    [
        ("Sleef_tanhfx_u10sve", ("tanh", "f32", "sve", 1.0)),
        ("Sleef_atan2d2_u35advsimd", ("atan2", "f64", "neon", 3.5)),
        ("Sleef_cinz_log10f16_u10avx512fnofma", ("log10", "f32", "avx512", 1.0)),
        ("Sleef_exp2f4_u35avx2128", ("exp2", "f32", "sse", 3.5)),
        ("Sleef_erf_u10", ("erf", "f64", "scalar", 1.0)),
        ("Sleef_erff_u10", ("erf", "f32", "scalar", 1.0)),
        ("Sleef_erfcd1_u15purec", ("erfc", "f64", "scalar", 1.5)),
        ("Sleef_sqrtd4_u05", ("sqrt", "f64", "avx", 0.5001)),
        ("Sleef_roundd2_sse4", ("round", "f64", "sse", 0.5)),
        ("_ZGVdN8vv_powf", ("pow", "f32", "avx2", None)),
        ("_ZGVsMxv_erf", ("erf", "f64", "sve", None)),
        ("_ZGVbN2v_sin_u35", ("sin", "f64", "sse", 3.5)),
        ("expm1f", ("expm1", "f32", "scalar", None)),
    ],
)
def test_a_name_tells_how_to_measure(symbol, expected):
    traits = infer(symbol, "x86_64")
    assert (traits.reference, traits.type, traits.abi, traits.bound) == expected


def test_a_dispatching_function_has_its_architectures_abi():
    assert [infer("Sleef_sinf4_u10", arch).abi for arch in ("x86_64", "aarch64")] == ["sse", "neon"]


@pytest.mark.parametrize(
    "symbol", ["Sleef_sincosd2_u10sse2", "Sleef_sind2_u10vsx", "_ZGVbN2vvv_sincos", "_ZGVeM8v_sin", "my_sin"]
)
def test_nothing_is_guessed(symbol):
    assert infer(symbol, "x86_64").abi is None
