import asyncio
from collections.abc import AsyncIterator

from transformers import AsyncTextIteratorStreamer, AutoModelForCausalLM, AutoTokenizer, StoppingCriteria
from transformers.utils import logging

import tensorspan

logging.disable_progress_bar()
tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")


class _WhenCancelled(StoppingCriteria):
    def __call__(self, *args: object, **kwargs: object) -> bool:
        return tensorspan.cancelled()


async def write(prompt: str, max_tokens: int) -> AsyncIterator[str]:
    """Continues the prompt, piece by piece. Being `async`, it lets the worker's other streams go on while it waits."""
    prompt.encode()  # Half of a surrogate pair raises a ValueError here, and an obscure error in the tokenizer.
    inputs = tokenizer(prompt, return_tensors="pt", verbose=False)
    length, room = inputs.input_ids.shape[1], model.config.n_positions - max_tokens
    if not 1 <= length <= room:
        raise ValueError(f"The prompt has {length} tokens, but must have from 1 to {room} for {max_tokens} new ones.")
    streamer = AsyncTextIteratorStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True)

    def generate() -> None:
        try:
            tokens = model.generate(
                **inputs,
                max_new_tokens=max_tokens,
                no_repeat_ngram_size=3,
                pad_token_id=tokenizer.eos_token_id,
                streamer=streamer,
                stopping_criteria=[_WhenCancelled()],
            )
        except Exception:
            streamer.end()
            raise
        print(f"Wrote {tokens.shape[1] - length} of {max_tokens} tokens.")

    job = asyncio.create_task(asyncio.to_thread(generate))
    async for text in streamer:
        if text:
            yield text
    await job
