"""Llama, Qwen3 and Qwen3.5 decoders that continue from a memory. Attribute names are the published tensor names.

transformers has these too, but its caches can't branch into rows, mix requests or pass gradients back to a state.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from secjev.checkpoint.decoder import Backbone
from secjev.network.decoder_batch import DecoderBatch

_Module = TypeVar("_Module", bound=nn.Module)
_Mixed = tuple[Tensor, Tensor, Tensor]  # a layer's output, and its two new parts of the memory


def _linear(inputs: int, outputs: int) -> nn.Linear:
    return nn.Linear(inputs, outputs, bias=False)


def _product(linear: nn.Linear, values: Tensor) -> Tensor:
    """Matrices may be in bf16. Norms, sums and the residual stream stay in fp32."""
    result: Tensor = linear(values.to(linear.weight.dtype))
    return result


class _Norm(nn.RMSNorm):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.float())


class _Attention(nn.Module):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self._backbone, width, head = backbone, backbone.width, backbone.head_width
        self.q_proj = _linear(width, backbone.heads * head * (1 + backbone.gated))
        self.k_proj, self.v_proj = (_linear(width, backbone.key_heads * head) for _ in "kv")
        self.o_proj = _linear(backbone.heads * head, width)
        self.q_norm, self.k_norm = (
            _Norm(head, backbone.norm_epsilon) if backbone.head_norms else nn.Identity() for _ in "qk"
        )

    def forward(self, hidden: Tensor, batch: DecoderBatch, past_keys: Tensor, past_values: Tensor) -> _Mixed:
        backbone, head = self._backbone, self._backbone.head_width
        queries = _product(self.q_proj, hidden).unflatten(2, (backbone.heads, -1))
        queries, gates = queries[..., :head], queries[..., head:]
        values = _product(self.v_proj, hidden)
        keys = _product(self.k_proj, hidden).unflatten(2, (-1, head))
        queries, keys = (
            _rotated(part, batch).to(values.dtype).flatten(2) for part in (self.q_norm(queries), self.k_norm(keys))
        )
        seen = (torch.cat([past.to(new.dtype), new], 1) for past, new in ((past_keys, keys), (past_values, values)))
        by_head = [part.unflatten(2, (-1, head)).transpose(1, 2) for part in (queries, *seen)]
        # The CPU compiles bf16 attention anew for each length, which takes longer than fp32 does in all.
        asking, *held = (part if part.is_cuda else part.float() for part in by_head)
        with torch.autocast(hidden.device.type, enabled=False):
            attended = functional.scaled_dot_product_attention(
                asking, held[0], held[1], batch.visible, enable_gqa=True
            ).transpose(1, 2)
        attended = attended * gates.sigmoid() if backbone.gated else attended
        return _product(self.o_proj, attended.flatten(2)), keys, values


def _rotated(heads: Tensor, batch: DecoderBatch) -> Tensor:
    cosines, sines, half = batch.cosines[:, :, None], batch.sines[:, :, None], batch.sines.shape[2]
    first, second, rest = heads.split([half, half, heads.shape[3] - 2 * half], 3)
    return torch.cat([first * cosines - second * sines, second * cosines + first * sines, rest], 3)


class _DeltaNet(nn.Module):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self._delta = delta = backbone.delta
        width, values = backbone.width, delta.value_heads * delta.value_width
        self.in_proj_qkv, self.in_proj_z = _linear(width, delta.channels), _linear(width, values)
        self.in_proj_a, self.in_proj_b = (_linear(width, delta.value_heads) for _ in "ab")
        self.conv1d = nn.Conv1d(delta.channels, delta.channels, delta.taps, groups=delta.channels, bias=False)
        self.A_log, self.dt_bias = (nn.Parameter(torch.empty(delta.value_heads)) for _ in range(2))
        self.norm = _Norm(delta.value_width, backbone.norm_epsilon)
        self.out_proj = _linear(values, width)

    def forward(self, hidden: Tensor, batch: DecoderBatch, past_inputs: Tensor, past_state: Tensor) -> _Mixed:
        delta, device, fresh = self._delta, hidden.device, _product(self.in_proj_qkv, hidden)
        inputs, requests = torch.cat([past_inputs.to(fresh.dtype), fresh], 1), torch.arange(len(fresh), device=device)
        weights = self.conv1d.weight[:, 0].T
        mixed = functional.silu((inputs[requests[:, None], batch.taps] * weights[:, None, None]).sum(0)).to(fresh.dtype)
        keys_width, copies = delta.key_heads * delta.key_width, delta.value_heads // delta.key_heads
        *pair, values = mixed.split([keys_width, keys_width, delta.channels - 2 * keys_width], 2)
        heads = [part.unflatten(2, (delta.key_heads, -1)).repeat_interleave(copies, 2) for part in pair]
        heads.append(values.unflatten(2, (delta.value_heads, -1)))
        decay = -self.A_log.exp() * functional.softplus(_product(self.in_proj_a, hidden).float() + self.dt_bias)
        gates = [decay, _product(self.in_proj_b, hidden).sigmoid()]
        # Tokens past the state's neither decay it nor write to it.
        in_state = (torch.arange(fresh.shape[1], device=device) < batch.state_lengths[:, None])[..., None]
        first, state = _delta_rule(past_state, *heads, *(gate * in_state for gate in gates))
        second, _ = _delta_rule(state[batch.owners], *(part.flatten(0, 1)[batch.steps] for part in (*heads, *gates)))
        output = self.norm(torch.cat([first.flatten(0, 1), second.flatten(0, 1)])[batch.places]).flatten(2)
        output = _product(self.out_proj, output * functional.silu(_product(self.in_proj_z, hidden)))
        latest = batch.state_lengths[:, None] + torch.arange(delta.taps - 1, device=device)
        return output, inputs[requests[:, None], latest].float(), state


def _delta_rule(state: Tensor, *parts: Tensor) -> tuple[Tensor, Tensor]:
    """From queries, keys, values, decays and rates, to the outputs and the last state."""
    # This takes flash-linear-attention's kernel where that is installed and the tensors are on a GPU.
    from transformers.models.qwen3_5.modeling_qwen3_5 import torch_chunk_gated_delta_rule

    *heads, decay, rate = parts
    with torch.autocast(state.device.type, enabled=False):
        result: tuple[Tensor, Tensor] = torch_chunk_gated_delta_rule(
            *heads, g=decay, beta=rate, initial_state=state, output_final_state=True, use_qk_l2norm_in_kernel=True
        )
    return result


class _FeedForward(nn.Module):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.gate_proj, self.up_proj = (_linear(backbone.width, backbone.inner_width) for _ in range(2))
        self.down_proj = _linear(backbone.inner_width, backbone.width)

    def forward(self, hidden: Tensor) -> Tensor:
        inner = functional.silu(_product(self.gate_proj, hidden)) * _product(self.up_proj, hidden)
        return _product(self.down_proj, inner)


class Layer(nn.Module):
    def __init__(self, backbone: Backbone, recurrent: bool) -> None:
        super().__init__()
        self._mixer = "linear_attn" if recurrent else "self_attn"
        self.add_module(self._mixer, _DeltaNet(backbone) if recurrent else _Attention(backbone))
        self.mlp = _FeedForward(backbone)
        self.input_layernorm = _Norm(backbone.width, backbone.norm_epsilon)
        self.post_attention_layernorm = _Norm(backbone.width, backbone.norm_epsilon)

    def forward(self, hidden: Tensor, batch: DecoderBatch, *past: Tensor) -> _Mixed:
        mixed, first, second = self.get_submodule(self._mixer)(self.input_layernorm(hidden), batch, *past)
        hidden = hidden + mixed
        return hidden + self.mlp(self.post_attention_layernorm(hidden)), first, second


class Decoder(nn.Module):
    def __init__(self, backbone: Backbone, checkpointed: bool = False) -> None:
        super().__init__()
        self._checkpointed = checkpointed
        self.embed_tokens = nn.Embedding(backbone.vocabulary, backbone.width)
        self.layers = nn.ModuleList(Layer(backbone, recurrent) for recurrent in backbone.recurrent)
        self.norm = _Norm(backbone.width, backbone.norm_epsilon)

    def forward(self, batch: DecoderBatch, memory: Sequence[Tensor]) -> list[Tensor]:
        """The final values of the read tokens, then what this pass adds to the memory, which has two parts a layer.

        For attention those are the new tokens' keys and values. For a recurrent layer they replace the old parts, and
        hold at the end of the state.
        """
        hidden, added = self.embed_tokens(batch.ids).float(), []
        for index, layer in enumerate(self.layers):
            inputs = (hidden, batch, *memory[2 * index : 2 * index + 2])
            recomputed = self._checkpointed and torch.is_grad_enabled()
            hidden, *parts = checkpoint(layer, *inputs, use_reentrant=False) if recomputed else layer(*inputs)
            added += parts
        return [self.norm(hidden.flatten(0, 1)[batch.read]), *added]


def filled(
    make: Callable[[], _Module], tensor: Callable[[str], Tensor], dtype: torch.dtype, device: torch.device | str
) -> _Module:
    """A frozen module whose matrices are in `dtype`. Nothing is allocated but the tensors that it ends up with."""
    with torch.device("meta"):
        module = make()
    tensors = {}
    for name, blank in module.state_dict().items():
        tensors[name] = tensor(name).to(device, dtype if blank.ndim == 2 else torch.float32)
    module.load_state_dict(tensors, assign=True)
    return module.requires_grad_(False)
