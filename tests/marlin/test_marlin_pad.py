import hashlib

import pytest

from rigfleet.engines.builtin_patches import builtin_patches
from tests.support.downloads import MARLIN, stock_vllm

pytestmark = pytest.mark.network

INPUTS = 256


class QuantisedLayer:
    """Random weights, stored as one of vLLM's two loaders would store them."""

    def __init__(
        self, vllm, outputs, bits=4, group=128, bias=False, zero_points=False, order=False
    ):
        torch = self.torch = vllm.torch
        torch.manual_seed(outputs)
        groups = 1 if group == -1 else INPUTS // group
        codes = torch.randint(2**bits, (INPUTS, outputs))
        scales = (torch.rand(groups, outputs) / 2**bits + 0.01).half()
        zeros = torch.full((groups, outputs), 2 ** (bits - 1))
        if zero_points:
            zeros = torch.randint(2**bits, (groups, outputs))
        group_of_row = torch.arange(INPUTS) * groups // INPUTS
        if order:
            group_of_row = group_of_row[torch.randperm(INPUTS)]
        self.dequantised = (codes - zeros[group_of_row]) * scales[group_of_row].float()
        self.bias = torch.randn(outputs).half() if bias else None

        # GPTQ stores [inputs, outputs]. compressed-tensors, which has zero points, the transpose.
        def stored(kind, data, **layout):
            dims = {"input_dim": 0, "output_dim": 1, **layout}
            if zero_points:
                data, dims = data.t().contiguous(), {k: 1 - v for k, v in dims.items()}
            extra = {"packed_factor": 32 // bits} if layout else {}
            return getattr(vllm.parameter, kind)(data=data, weight_loader=None, **dims, **extra)

        module = self.module = torch.nn.Module()
        module.codes = stored("PackedvLLMParameter", self.pack(codes.t(), bits).t(), packed_dim=0)
        module.scales = stored("GroupQuantScaleParameter", scales)
        if zero_points:
            module.zeros = stored("PackedvLLMParameter", self.pack(zeros, bits), packed_dim=1)
        if order:
            module.groups = torch.nn.Parameter(group_of_row.int(), requires_grad=False)
        module.register_parameter(
            "bias", torch.nn.Parameter(self.bias.clone(), False) if bias else None
        )
        self.names = (
            "codes",
            "scales",
            "zeros" if zero_points else None,
            "groups" if order else None,
        )
        kind = f"uint{bits}" if zero_points else f"uint{bits}b{2 ** (bits - 1)}"
        self.config = vllm.stock.MPLinearLayerConfig(
            full_weight_shape=(INPUTS, 2 * outputs),
            partition_weight_shape=(INPUTS, outputs),
            weight_type=getattr(vllm.stock.scalar_types, kind),
            act_type=torch.float16,
            group_size=group,
            zero_points=zero_points,
            has_g_idx=order,
        )

    def pack(self, values, bits):
        shifts = self.torch.arange(0, 32, bits)
        return (values.unflatten(-1, (-1, len(shifts))) << shifts).sum(-1).int()

    def load(self, source):
        kernel = source.MarlinLinearKernel(self.config, *self.names)
        kernel.process_weights_after_loading(self.module)
        return kernel

    def assert_computes_the_float_matmul(self, source):
        x = self.torch.randn(2, 3, INPUTS).half()
        result = self.load(source).apply_weights(self.module, x, self.module.bias)
        expected = x.float() @ self.dequantised + (0 if self.bias is None else self.bias)
        self.torch.testing.assert_close(result.float(), expected, rtol=2e-3, atol=2e-3)
        assert result.is_contiguous()


def test_the_stock_file_is_one_whose_hash_is_known():
    patch = builtin_patches("vllm")["marlin-pad"]
    assert patch.target == MARLIN
    assert hashlib.sha256((stock_vllm() / MARLIN).read_bytes()).hexdigest() in patch.stock_hashes


def test_a_32_wide_layer_is_refused_without_the_patch_and_accepted_with_it(vllm):
    config = QuantisedLayer(vllm, 32).config
    accepted, reason = vllm.stock.MarlinLinearKernel.can_implement(config)
    assert not accepted
    assert "32 is not divisible by  min_thread_n = 64" in reason
    assert vllm.patched.MarlinLinearKernel.can_implement(config) == (True, None)


def test_the_stand_in_kernel_enforces_the_tile_rule(vllm):
    with pytest.raises(RuntimeError, match="tile_n_size=64"):
        QuantisedLayer(vllm, 32).load(vllm.stock)


def test_the_patch_still_refuses_an_input_width_that_padding_cannot_mend(vllm):
    config = QuantisedLayer(vllm, 32).config
    config.partition_weight_shape = (192, 32)
    assert "min_thread_k" in vllm.patched.MarlinLinearKernel.can_implement(config)[1]


@pytest.mark.parametrize("zero_points", [False, True])
@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("group", [128, -1])
@pytest.mark.parametrize("outputs", [8, 24, 32, 48, 96])
def test_a_narrow_layer_computes_the_float_matmul(vllm, outputs, group, bias, zero_points):
    layer = QuantisedLayer(vllm, outputs, group=group, bias=bias, zero_points=zero_points)
    layer.assert_computes_the_float_matmul(vllm.patched)


@pytest.mark.parametrize("variant", [{"bits": 8}, {"order": True}, {"group": 32}])
def test_so_do_8_bit_weights_act_order_and_small_groups(vllm, variant):
    QuantisedLayer(vllm, 32, bias=True, **variant).assert_computes_the_float_matmul(vllm.patched)


def test_a_caller_that_adds_the_bias_itself_finds_it_as_loaded(vllm):
    layer = QuantisedLayer(vllm, 24, bias=True)
    layer.load(vllm.patched)
    assert vllm.torch.equal(layer.module.bias, layer.bias)


@pytest.mark.parametrize("zero_points", [False, True])
@pytest.mark.parametrize("outputs", [64, 192])
def test_aligned_layers_are_untouched(vllm, outputs, zero_points):
    stock, patched = (
        QuantisedLayer(vllm, outputs, bias=True, zero_points=zero_points) for _ in "ab"
    )
    stock.assert_computes_the_float_matmul(vllm.stock)
    patched.assert_computes_the_float_matmul(vllm.patched)
    tensors = stock.module.state_dict(), patched.module.state_dict()
    vllm.torch.testing.assert_close(*tensors, rtol=0, atol=0)
