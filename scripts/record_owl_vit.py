"""Records what transformers' OWL-ViT computes, for tests/weights/test_owl_vit_parity.py.

Run from the repository's root, with the `peers` extra: python -m scripts.record_owl_vit
"""

import torch
import transformers as hf
from PIL import Image
from tokenizers.pre_tokenizers import ByteLevel

from scripts.record_transformers import seeded
from scripts.recording import save, summary
from tests.reference import PHRASES, seeded_batch, small_vocabulary

PUBLISHED = "google/owlvit-base-patch32"


@torch.inference_mode()
def record(model: hf.OwlViTForObjectDetection, tokenizer: hf.CLIPTokenizer) -> dict:
    """From pixels of another size and from phrases. The second image is the example."""
    side = model.config.vision_config.image_size
    resizer = hf.OwlViTImageProcessorPil(size={"height": side, "width": side})
    images = list(map(Image.fromarray, seeded_batch(45, 70)[0]))
    scene, example = resizer(images, return_tensors="pt")["pixel_values"][:, None]
    tokens = tokenizer(list(PHRASES), padding="max_length", max_length=16, return_tensors="pt")
    by_text = model(pixel_values=scene, **tokens)
    outputs = {
        "text": by_text.text_embeds[0],
        "logits": by_text.logits[0],
        "boxes": by_text.pred_boxes[0],
        "example": model.image_guided_detection(scene, example).logits[0],
    }
    summaries = {name: summary(name, values.numpy()) for name, values in outputs.items()}
    return summaries | {"ids": tokenizer(list(PHRASES))["input_ids"]}


def main() -> None:
    vocabulary, merges = small_vocabulary(ByteLevel.alphabet())
    tokenizer = hf.CLIPTokenizer(vocabulary, [tuple(m.split()) for m in merges], pad_token="!")
    tower = {"num_hidden_layers": 1, "num_attention_heads": 2}
    config = hf.OwlViTConfig(
        text_config=tower
        | {"hidden_size": 8, "intermediate_size": 32, "vocab_size": len(vocabulary)},
        vision_config=tower
        | {"hidden_size": 12, "intermediate_size": 48, "image_size": 64, "patch_size": 16},
        projection_dim=8,
    )
    model, recipe = seeded(hf.OwlViTForObjectDetection(config))
    save("owl_vit_tiny", recipe | record(model, tokenizer))
    model = hf.OwlViTForObjectDetection.from_pretrained(PUBLISHED)
    save("owl_vit_base", record(model, hf.AutoTokenizer.from_pretrained(PUBLISHED)))


if __name__ == "__main__":
    main()
