"""A tiny Llama with random weights, as files and as naive loops."""

import json
import math
import random
import struct

CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": 2,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "vocab_size": 50,
    "max_position_embeddings": 32,
    "rms_norm_eps": 1e-5,
    "rope_theta": 100.0,
    "rope_scaling": {
        "rope_type": "llama3",
        "factor": 4.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 3.0,
        "original_max_position_embeddings": 24,
    },
    "eos_token_id": None,
}
SIZE, HEADS, KV_HEADS = CONFIG["head_dim"], CONFIG["num_attention_heads"], CONFIG["num_key_value_heads"]


def random_weights():
    """Each is an integer from -8 to 7 times a power of two, with a -8 in each 32, so four bits hold it exactly."""
    draw, hidden, inner = random.Random(1), CONFIG["hidden_size"], CONFIG["intermediate_size"]

    def group():
        step = draw.choice([1 / 32, -1 / 32, 1 / 64])
        return [step * code for code in draw.sample([-8] + [draw.randint(-7, 7) for _ in range(31)], 32)]

    shapes = {"model.embed_tokens": (50, hidden), "lm_head": (50, hidden), "model.norm": (hidden,)}
    for layer in range(CONFIG["num_hidden_layers"]):
        for name, shape in {
            "input_layernorm": (hidden,),
            "post_attention_layernorm": (hidden,),
            "self_attn.q_proj": (HEADS * SIZE, hidden),
            "self_attn.k_proj": (KV_HEADS * SIZE, hidden),
            "self_attn.v_proj": (KV_HEADS * SIZE, hidden),
            "self_attn.o_proj": (hidden, HEADS * SIZE),
            "mlp.gate_proj": (inner, hidden),
            "mlp.up_proj": (inner, hidden),
            "mlp.down_proj": (hidden, inner),
        }.items():
            shapes[f"model.layers.{layer}.{name}"] = shape
    weights = {}
    for name, shape in shapes.items():
        values = [x for _ in range(math.prod(shape) // 32) for x in group()]
        weights[name] = (shape, values if len(shape) == 2 else [1 + x for x in values])
    return weights


def safetensors(weights, dtype):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, (shape, values) in weights.items():
        packed = b"".join(struct.pack("<f", value)[2 if dtype == "BF16" else 0 :] for value in values)
        header[f"{name}.weight"] = {
            "dtype": dtype,
            "shape": shape,
            "data_offsets": [len(data), len(data) + len(packed)],
        }
        data += packed
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def dot(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True))


def rotated(head, position):
    rope, result = CONFIG["rope_scaling"], list(head)
    for i in range(SIZE // 2):
        frequency = CONFIG["rope_theta"] ** (-2 * i / SIZE)
        turns = rope["original_max_position_embeddings"] / (2 * math.pi / frequency)
        if turns < rope["low_freq_factor"]:
            frequency /= rope["factor"]
        elif turns < rope["high_freq_factor"]:
            share = (turns - rope["low_freq_factor"]) / (rope["high_freq_factor"] - rope["low_freq_factor"])
            frequency *= share + (1 - share) / rope["factor"]
        turned = complex(head[i], head[i + SIZE // 2]) * math.e ** (1j * position * frequency)
        result[i], result[i + SIZE // 2] = turned.real, turned.imag
    return result


def logits_after_each(weights, tokens):
    def rows(name):
        (_, columns), values = weights[name]
        return [values[start : start + columns] for start in range(0, len(values), columns)]

    def times(name, x):
        return [dot(row, x) for row in rows(name)]

    def normed(name, x):
        return [
            a * gain / math.sqrt(dot(x, x) / len(x) + CONFIG["rms_norm_eps"])
            for a, gain in zip(x, weights[name][1], strict=True)
        ]

    def heads(name, x):
        values = times(name, x)
        return [values[start : start + SIZE] for start in range(0, len(values), SIZE)]

    caches = [[] for _ in range(CONFIG["num_hidden_layers"])]
    for position, token in enumerate(tokens):
        x = rows("model.embed_tokens")[token]
        for layer, cache in enumerate(caches):
            at = f"model.layers.{layer}."
            h = normed(at + "input_layernorm", x)
            cache.append(
                ([rotated(k, position) for k in heads(at + "self_attn.k_proj", h)], heads(at + "self_attn.v_proj", h))
            )
            mixed = []
            for head, query in enumerate(heads(at + "self_attn.q_proj", h)):
                own = head // (HEADS // KV_HEADS)
                shares = [math.exp(dot(rotated(query, position), keys[own]) / math.sqrt(SIZE)) for keys, _ in cache]
                mixed += [dot(shares, [values[own][i] for _, values in cache]) / sum(shares) for i in range(SIZE)]
            x = [a + b for a, b in zip(x, times(at + "self_attn.o_proj", mixed), strict=True)]
            h = normed(at + "post_attention_layernorm", x)
            inner = [
                g / (1 + math.exp(-g)) * u
                for g, u in zip(times(at + "mlp.gate_proj", h), times(at + "mlp.up_proj", h), strict=True)
            ]
            x = [a + b for a, b in zip(x, times(at + "mlp.down_proj", inner), strict=True)]
        yield times("lm_head", normed("model.norm", x))
