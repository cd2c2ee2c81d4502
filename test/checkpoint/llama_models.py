"""Writes models for llama.cpp with the gguf package: `llama_models.py FOLDER NAME...` makes FOLDER/NAME.gguf."""

import json
import sys

import gguf
import ml_dtypes
import numpy as np

WIDTH, VOCABULARY = 256, 259


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_sizes(writer, sizes):
    for key, value in sizes.items():
        add = writer.add_float32 if isinstance(value, float) else writer.add_uint32
        add(f"{writer.arch}.{key}", value)


def tiny(path, architecture, layers, block, outside, sizes):
    """Random weights. A shape that is a list is float32, as llama.cpp's converter leaves it, and a tuple is float16."""
    random = np.random.default_rng(0)
    writer = gguf.GGUFWriter(path, architecture)
    usual = {"block_count": layers, "context_length": 64, "embedding_length": WIDTH, "feed_forward_length": 256}
    usual |= {"attention.head_count": 4, "attention.layer_norm_rms_epsilon": 1e-5, "attention.layer_norm_epsilon": 1e-5}
    add_sizes(writer, usual | sizes)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))])
    writer.add_token_scores([0.0] * VOCABULARY)
    writer.add_token_types([2, 3, 3] + [6] * 256)
    writer.add_token_type_count(2)
    writer.add_add_bos_token(True)
    writer.add_precompiled_charsmap(bytes(range(120, 136)))
    shapes = {f"blk.{layer}.{name}": shape for layer in range(layers) for name, shape in block.items()}
    # The file's order is not that of the layers.
    for name, shape in sorted((shapes | outside).items()):
        values = random.standard_t(4, shape) * 0.04 + ("norm.weight" in name) - name.endswith("ssm_a")
        writer.add_tensor(name, values.astype(np.float32 if isinstance(shape, list) else np.float16))
    finish(writer)


def weights(**shapes):
    return {f"{name}.weight": shape for name, shape in shapes.items()}


def with_biases(**shapes):
    return weights(**shapes) | {f"{name}.bias": [shape[0]] for name, shape in shapes.items()}


NORM, SQUARE, TOKENS = [WIDTH], (WIDTH, WIDTH), (VOCABULARY, WIDTH)
TIED = weights(token_embd=TOKENS, output_norm=NORM)
UNTIED = TIED | weights(output=TOKENS)
GROUPED = weights(attn_norm=NORM, attn_q=SQUARE, attn_k=(64, WIDTH), attn_v=(64, WIDTH), attn_output=SQUARE)
ONE_HEAD = {"attention.head_count_kv": 1}


def llama(inner):
    block = GROUPED | weights(ffn_norm=NORM, ffn_gate=(inner, WIDTH), ffn_up=(inner, WIDTH), ffn_down=(WIDTH, inner))
    return "llama", 2, block, TIED, ONE_HEAD | {"feed_forward_length": inner}


def experts(count):
    block = GROUPED | weights(ffn_norm=NORM, ffn_gate_inp=[count, WIDTH], ffn_down_exps=(count, WIDTH, 32))
    block |= weights(ffn_gate_exps=(count, 32, WIDTH), ffn_up_exps=(count, 32, WIDTH))
    return (
        "llama",
        1,
        block,
        UNTIED,
        ONE_HEAD | {"feed_forward_length": 32, "expert_count": count, "expert_used_count": 2},
    )


def outline(architecture, layers, names, sizes):
    """llama-quantize takes this model, whose matrices are too small to run."""
    small = (2, WIDTH)
    return (
        architecture,
        layers,
        weights(**dict.fromkeys(names.split(), small)),
        weights(token_embd=small, output=small),
        sizes,
    )


LAYER = "attn_q attn_k attn_v attn_output ffn_up ffn_down"
MIXED = (
    "time_mix_key time_mix_value time_mix_receptance time_mix_gate time_mix_output channel_mix_key channel_mix_value"
)
TINY = {
    "llama": llama(288),
    "odd": llama(40),
    "mixtral": experts(8),
    "gpt2": (
        "gpt2",
        1,
        with_biases(attn_norm=NORM, attn_qkv=(3 * WIDTH, WIDTH), attn_output=SQUARE)
        | with_biases(ffn_norm=NORM, ffn_up=SQUARE, ffn_down=SQUARE),
        UNTIED | with_biases(output_norm=NORM) | weights(position_embd=[64, WIDTH]),
        {},
    ),
    "bert": (
        "bert",
        1,
        with_biases(attn_q=SQUARE, attn_k=SQUARE, attn_v=SQUARE, attn_output=SQUARE, attn_output_norm=NORM)
        | with_biases(ffn_up=SQUARE, ffn_down=SQUARE, layer_output_norm=NORM),
        weights(token_embd=TOKENS, token_types=[2, WIDTH], position_embd=[64, WIDTH])
        | with_biases(token_embd_norm=NORM),
        {"pooling_type": 1},
    ),
    "mamba": (
        "mamba",
        1,
        weights(attn_norm=NORM, ssm_in=(1024, WIDTH), ssm_x=(80, 512), ssm_out=(WIDTH, 512))
        | with_biases(ssm_conv1d=[512, 4], ssm_dt=(512, 16))
        | {"ssm_a": [512, 32], "ssm_d": [512]},
        TIED,
        {"feed_forward_length": 0, "attention.head_count": 0}
        | {"ssm.conv_kernel": 4, "ssm.inner_size": 512, "ssm.state_size": 32, "ssm.time_step_rank": 16},
    ),
    "rwkv": (
        "rwkv6",
        1,
        with_biases(attn_norm=NORM, attn_norm_2=NORM, time_mix_ln=NORM)
        | weights(**dict.fromkeys(MIXED.split(), SQUARE), channel_mix_receptance=SQUARE)
        | weights(time_mix_w1=[160, WIDTH], time_mix_w2=[5, WIDTH, 32], time_mix_first=[4, 64], time_mix_decay=NORM)
        | weights(time_mix_decay_w1=[64, WIDTH], time_mix_decay_w2=[WIDTH, 64], time_mix_lerp_fused=[5, 1, 1, WIDTH])
        | weights(time_mix_lerp_x=[1, 1, WIDTH], channel_mix_lerp_k=[1, 1, WIDTH], channel_mix_lerp_r=[1, 1, WIDTH]),
        UNTIED | with_biases(token_embd_norm=NORM, output_norm=NORM),
        {"attention.head_count": 0, "wkv.head_size": 64, "time_mix_extra_dim": 32, "time_decay_extra_dim": 64},
    ),
    "llama-32": outline("llama", 32, LAYER, {}),
    "llama-80": outline("llama", 80, LAYER, {}),
    "llama-80-grouped": outline("llama", 80, LAYER, ONE_HEAD),
    "qwen2-80": outline("qwen2", 80, LAYER, {"attention.head_count_kv": 2}),
    "falcon": outline("falcon", 32, "attn_qkv attn_output ffn_up ffn_down", ONE_HEAD),
    "experts-8": outline("llama", 17, f"{LAYER}_exps", {"expert_count": 8, "expert_used_count": 2}),
    "shared-experts": outline(
        "qwen2moe", 24, f"{LAYER}_exps ffn_down_shexp", {"expert_count": 60, "expert_used_count": 4}
    ),
}


def start_published(path, repository, architecture, splitter):
    """Gives a writer that has the model's tokenizer, with its configuration and its weights."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    def read(name):
        with open(hf_hub_download(repository, name), encoding="utf-8") as file:
            return json.load(file)

    config, tokenizer = read("config.json"), read("tokenizer.json")
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    ids = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    writer.add_token_list(tokens)
    writer.add_token_types([3 if token in special else 1 for token in tokens])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    return writer, config, load_file(hf_hub_download(repository, "model.safetensors"))


def add_weight(writer, name, array):
    is_matrix = array.ndim == 2 and name != "position_embd.weight"
    writer.add_tensor(name, np.ascontiguousarray(array, np.float16 if is_matrix else np.float32))


def smollm2(path):
    writer, config, arrays = start_published(path, "HuggingFaceTB/SmolLM2-135M-Instruct", "llama", "smollm")
    heads = {"attn_q": config["num_attention_heads"], "attn_k": config["num_key_value_heads"]}
    sizes = {"block_count": config["num_hidden_layers"], "context_length": config["max_position_embeddings"]}
    sizes |= {"embedding_length": config["hidden_size"], "feed_forward_length": config["intermediate_size"]}
    sizes |= {"attention.head_count": heads["attn_q"], "attention.head_count_kv": heads["attn_k"]}
    sizes |= {"attention.layer_norm_rms_epsilon": config["rms_norm_eps"], "rope.freq_base": float(config["rope_theta"])}
    add_sizes(writer, sizes)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, sizes["block_count"])
    for original, array in arrays.items():
        assert array.dtype == ml_dtypes.bfloat16
        name = names.get_name(original, [".weight"])
        # llama.cpp rotates neighbouring pairs, where Transformers rotates the two halves of a head.
        count = heads.get(name.split(".")[-2])
        paired = array.reshape(count, 2, -1, array.shape[1]).swapaxes(1, 2).reshape(array.shape) if count else array
        add_weight(writer, name, paired.astype(np.float32))
    finish(writer)


def distilgpt2(path):
    writer, config, arrays = start_published(path, "distilbert/distilgpt2", "gpt2", "gpt-2")
    sizes = {"block_count": config["n_layer"], "context_length": config["n_ctx"], "embedding_length": config["n_embd"]}
    sizes |= {"feed_forward_length": 4 * config["n_embd"], "attention.head_count": config["n_head"]}
    add_sizes(writer, sizes | {"attention.layer_norm_epsilon": config["layer_norm_epsilon"]})
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, sizes["block_count"])
    for original, array in arrays.items():
        if not original.endswith(".attn.bias"):
            name = names.get_name(original, [".weight", ".bias"])
            add_weight(writer, name, array.T if name.startswith("blk.") else array)
    finish(writer)


if __name__ == "__main__":
    for wanted in sys.argv[2:]:
        target = f"{sys.argv[1]}/{wanted}.gguf"
        if wanted in TINY:
            tiny(target, *TINY[wanted])
        else:
            {"smollm2": smollm2, "distilgpt2": distilgpt2}[wanted](target)
