"""CPU versions of Marlin's two CUDA operations, with its tile rule and its memory layouts."""

import torch


def gptq_marlin_repack(packed, perm, size_k, size_n, num_bits, is_a_8bit=False):
    _check_tiles(size_n)
    assert packed.shape == (size_k * num_bits // 32, size_n)
    weights = _unpack(packed.t(), num_bits).t()
    return weights[perm.long()] if perm.numel() else weights


def marlin_gemm(
    x, c, weights, bias, scales, a_scales, global_scale, zero_points, g_idx, perm, workspace,
    weight_type, size_m, size_n, size_k, **options,
):  # fmt: skip
    _check_tiles(size_n)
    assert weights.shape == (size_k, size_n)
    groups, bits = len(scales), weight_type.size_bits
    scales = _unpermute(scales, _grouped_order() if groups > 1 else _single_order())
    zeros = torch.full_like(scales, weight_type.bias)
    if zero_points.numel():
        evens_then_odds = [*range(0, 32 // bits, 2), *range(1, 32 // bits, 2)]
        zeros = _unpermute(
            _unpermute(_unpack(zero_points, bits), evens_then_odds), _grouped_order()
        )
    group_of_row = g_idx.long() if g_idx.numel() else torch.arange(size_k) * groups // size_k
    x = x[:, perm.long()] if perm.numel() else x
    result = x.float() @ ((weights - zeros[group_of_row]).float() * scales[group_of_row].float())
    if bias is not None:
        assert bias.shape == (size_n,)
        result += _unpermute(bias, _single_order())
    return result.to(x.dtype)


def _check_tiles(size_n):
    if size_n % 64:
        raise RuntimeError(f"size_n={size_n} not divisible by tile_n_size=64")


def _unpack(packed, bits):
    """Along the last dimension, lowest bits first."""
    shifts = torch.arange(0, 32, bits)
    return ((packed.long().unsqueeze(-1) >> shifts) & (2**bits - 1)).flatten(-2)


def _grouped_order():
    return torch.arange(64).reshape(8, 8).t().flatten().tolist()


def _single_order():
    return torch.arange(32).reshape(4, 4, 2).transpose(0, 1).flatten().tolist()


def _unpermute(tensor, order):
    inverse = torch.tensor(order).argsort()
    return tensor.reshape(-1, len(order))[:, inverse].reshape(tensor.shape)
