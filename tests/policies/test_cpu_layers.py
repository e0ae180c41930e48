import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import FrozenBatchNorm2d

from quickroll.policies.lerobot.cpu_layers import convolve_as_a_product, faster_layers


@given(st.integers(1, 3), st.integers(1, 20), st.integers(1, 20), st.booleans(), st.integers(0, 99))
def test_the_faster_layers_give_the_same_bits_and_leave_no_trace(rows, height, width, channels_last, seed):
    torch.manual_seed(seed)
    network = torch.nn.Sequential(FrozenBatchNorm2d(5), torch.nn.MaxPool2d(3, 2, 1), torch.nn.MaxPool2d(1))
    for statistic in network.buffers():
        statistic.uniform_(0.1, 2)
    images = torch.randn(rows, 5, height, width)
    images[0, 0, height // 2, width // 2] = torch.nan
    images = images.contiguous(memory_format=torch.channels_last) if channels_last else images
    expected = network(images)
    with faster_layers(network):
        assert ["forward" in vars(layer) for layer in network] == [True, True, False]
        torch.testing.assert_close(network(images), expected, rtol=0, atol=0, equal_nan=True)
    assert not any("forward" in vars(layer) for layer in network)


@given(st.integers(1, 3), st.integers(5, 16), st.integers(1, 5), st.integers(1, 2), st.integers(0, 2), st.booleans())
def test_a_convolution_as_a_product_changes_only_the_rounding(rows, length, kernel, stride, padding, bias):
    torch.manual_seed(length)
    layer, signals = torch.nn.Conv1d(4, 6, kernel, stride, padding, bias=bias), torch.randn(rows, 4, length)
    torch.testing.assert_close(convolve_as_a_product(layer, signals), layer(signals))
