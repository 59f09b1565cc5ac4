"""What makes a network faster must not change what it computes."""

import pytest
import torch
from torch import nn

from rvsl.errors import UserError
from rvsl.nets.compilation import compile_blocks
from rvsl.nets.folding import folded
from tests.helpers import batches, built

CPU = torch.device("cpu")


@pytest.mark.parametrize("method", ["rvsl", "baseline", "cal", "hrcn", "pven", "vehiclex", "voc", "vrcf"])
def test_folding_keeps_the_embeddings_and_leaves_the_original_alone(tiny, method):
    network = built(*tiny, f"method={method}")[0].descriptor
    for norm in network.modules():
        if isinstance(norm, nn.BatchNorm2d):
            for values in (norm.running_mean, norm.running_var, norm.weight, norm.bias):
                nn.init.uniform_(values, 0.5, 1)
    images, names = torch.rand(2, 3, 32, 32), network.state_dict().keys()
    copy = folded(network, torch.float32)
    assert network.training
    assert network.state_dict().keys() == names != copy.state_dict().keys()
    torch.testing.assert_close(copy(images), network.eval()(images), atol=1e-4, rtol=1e-3)


def test_compiled_blocks_keep_their_names_and_their_terms(tiny, monkeypatch):
    compile_for_real = torch.compile
    monkeypatch.setattr(torch, "compile", lambda code, **options: compile_for_real(code, backend="eager", **options))
    (plain, data), (compiled, _) = (built(*tiny, "method=baseline", f"trainer.compile={on}") for on in (False, True))
    assert any(block._compiled_call_impl for block in compiled.modules())
    assert not any(block._compiled_call_impl for block in folded(compiled.descriptor, torch.float32).modules())
    assert compiled.state_dict().keys() == plain.state_dict().keys()
    (batch,) = batches(data, range(1))
    torch.testing.assert_close(compiled.terms(batch), plain.terms(batch))


def test_without_a_compiler_compiling_is_refused(tiny, monkeypatch):
    from torch._inductor import config

    monkeypatch.setattr(config.cpp, "cxx", ("/no/such/compiler",))
    monkeypatch.setattr(config, "force_disable_caches", True)
    model = built(*tiny)[0]
    with pytest.raises(UserError, match=r"Install a C\+\+ compiler"):
        compile_blocks(model, CPU)
