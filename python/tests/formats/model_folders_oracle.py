"""Saves small models with their own libraries, converts them, and has the libraries load the results."""

import json
import os
from pathlib import Path

import diffusers
import lightning
import peft
import safetensors.torch
import torch
import transformers
from sentence_transformers import SentenceTransformer, models
from transformers import AutoModelForCausalLM

import tensorspan


def convert(source, target, **options):
    return tensorspan.convert(source, target, sync=False, **options)


def assert_cast(found, original, dtype):
    expected = {name: each.to(dtype) if each.is_floating_point() else each for name, each in original.items()}
    torch.testing.assert_close(dict(found), expected, rtol=0, atol=0)


def llama():
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=40, tie_word_embeddings=True, **sizes))


def assert_llama(folder, dtype, **options):
    loaded, info = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True, **options)
    assert not any(info.values()), info
    assert_cast(loaded.state_dict(), model.state_dict(), dtype)
    assert loaded.lm_head.weight is loaded.model.embed_tokens.weight


model = llama()
model.model.layers[1].mlp = model.model.layers[0].mlp
model.config.dtype = torch.float32
model.config.save_pretrained("bin")
torch.save(model.state_dict(), "bin/pytorch_model.bin")
for target_format in ("safetensors", "pytorch"):
    for size in (None, 3000):
        convert("bin", f"{target_format}{size}/", dtype="bfloat16", format=target_format, max_shard_size=size)
        assert_llama(f"{target_format}{size}", torch.bfloat16)
assert "lm_head.weight" not in safetensors.torch.load_file("safetensorsNone/model.safetensors")
convert("bin", "bin", dtype="float16")
assert_llama("bin", torch.float16)

model = llama()
model.save_pretrained("variant", variant="v2", max_shard_size=3000)
convert("variant", "variant-shards/", dtype="float16", max_shard_size=2000)
assert_llama("variant-shards", torch.float16, variant="v2")
for size in (2000, None):
    convert("variant", "variant", dtype="float16", max_shard_size=size)
    assert_llama("variant", torch.float16, variant="v2")
assert sorted(os.listdir("variant")) == ["config.json", "generation_config.json", "model.v2.safetensors"]


class Trained(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = model

    def training_step(self, batch):
        return self.model(batch, labels=batch).loss

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())


trainer = lightning.Trainer(max_steps=1, accelerator="cpu", logger=False, enable_checkpointing=False)
trainer.fit(Trained(), torch.utils.data.DataLoader([torch.arange(4)]))
trainer.save_checkpoint("last.ckpt")
model.config.save_pretrained("lightning")
convert("last.ckpt", "lightning", root="state_dict", rename={"model.": ""}, untie=True)
llama().load_state_dict(safetensors.torch.load_file("lightning/model.safetensors"), strict=True)
assert_llama("lightning", torch.float32)
assert convert("last.ckpt", "half.safetensors", dtype="bfloat16")["cast"] == len(list(model.parameters()))
torch.save(model, "whole.pt")
convert("whole.pt", "lightning", root="")
assert_llama("lightning", torch.float32)

adapted = peft.get_peft_model(llama(), peft.LoraConfig(r=2, init_lora_weights=False))
adapted.add_adapter("other", peft.LoraConfig(r=3, init_lora_weights=False))
for is_safe in (True, False):
    adapted.save_pretrained(f"lora{is_safe}", safe_serialization=is_safe, save_embedding_layers=False)
    convert(f"lora{is_safe}", f"half{is_safe}/", dtype="float16", max_shard_size=100)
    for name, folder in [("default", f"half{is_safe}"), ("other", f"half{is_safe}/other")]:
        loaded = peft.PeftModel.from_pretrained(llama(), folder).half()
        expected = peft.get_peft_model_state_dict(adapted, adapter_name=name, save_embedding_layers=False)
        assert_cast(peft.get_peft_model_state_dict(loaded, save_embedding_layers=False), expected, torch.float16)

vae = diffusers.AutoencoderKL(block_out_channels=(4,), norm_num_groups=2)
vae.save_pretrained("vae", safe_serialization=False, variant="ema")
convert("vae", "vae16/", dtype="float16", max_shard_size=2000)
loaded = diffusers.AutoencoderKL.from_pretrained("vae16", variant="ema", torch_dtype=torch.float16)
assert_cast(loaded.state_dict(), vae.state_dict(), torch.float16)

blocks = {"down_block_types": ("DownBlock2D",), "up_block_types": ("UpBlock2D",), "block_out_channels": (8,)}
unet = diffusers.UNet2DModel(norm_num_groups=2, **blocks)
diffusers.DDPMPipeline(unet, diffusers.DDPMScheduler()).save_pretrained("pipeline", max_shard_size=8000)
for target in ("pipeline16/", "pipeline"):
    convert("pipeline", target, dtype="bfloat16")
    loaded = diffusers.DiffusionPipeline.from_pretrained(target).unet.state_dict()
    assert_cast(loaded, {name: each.bfloat16() for name, each in unet.state_dict().items()}, torch.float32)

config = transformers.BertConfig(
    vocab_size=8, hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8
)
transformers.BertModel(config).save_pretrained("bert")
Path("bert/vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\nb\nc\n")
encoder = SentenceTransformer(
    modules=[models.Transformer("bert"), models.Pooling(8), models.Dense(8, 4), models.Normalize()], device="cpu"
)
encoder.save("encoder", create_model_card=False)
convert("encoder", "encoder16/", dtype="bfloat16")
assert json.loads(Path("encoder16/config.json").read_text())["dtype"] == "bfloat16"
loaded = SentenceTransformer("encoder16", device="cpu")
assert_cast(loaded.state_dict(), encoder.state_dict(), torch.bfloat16)
assert loaded.encode("a b").shape == (4,)
