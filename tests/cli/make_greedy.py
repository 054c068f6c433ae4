"""Records transformers' greedy answers at F32 in greedy.json. Needs torch and transformers."""

import json
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct"]
QUESTIONS = [
    "What is the capital of France?",
    "Write a Python function that reverses a string.",
    "Explain in two sentences why the sky is blue. Then say «merci» 🙂",
]
MAX_TOKENS = 64


def answers(name: str) -> list[dict[str, object]]:
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    cases: list[dict[str, object]] = []
    for question in QUESTIONS:
        messages = [{"role": "user", "content": question}]
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        length = prompt["input_ids"].shape[1]
        reply = model.generate(**prompt, do_sample=False, max_new_tokens=MAX_TOKENS)[0, length:]
        text = tokenizer.decode(reply, skip_special_tokens=True)
        cases.append({"question": question, "answer": text, "prompt_tokens": length, "completion_tokens": len(reply)})
    return cases


if __name__ == "__main__":
    recorded = {"max_tokens": MAX_TOKENS, "models": {name: answers(name) for name in MODELS}}
    Path(__file__).with_name("greedy.json").write_text(json.dumps(recorded, indent=1, ensure_ascii=False) + "\n")
