"""The earlier name of `ddp.methods.prompts.scorer`."""

from ddp.methods.prompts.scorer import SCALE, SHARPNESS, first_qkv, margins, pool, prompted_tokens, similarities

__all__ = ["SCALE", "SHARPNESS", "first_qkv", "margins", "pool", "prompted_tokens", "similarities"]
