"""From a prompt to text, with the llm program. Needs the tokenizers and huggingface_hub packages.

python examples/llm/generate.py "The capital of France is" [--model NAME_OR_FOLDER] [options of llm]
"""

import argparse
import subprocess
import sys
from itertools import chain
from pathlib import Path

from huggingface_hub import snapshot_download
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

ROOT = Path(__file__).resolve().parents[2]


def main() -> int:
    parser = argparse.ArgumentParser(
        description="Continues a text. Other options go to the llm program.", allow_abbrev=False
    )
    parser.add_argument("prompt")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a folder, or a name on the Hub")
    parser.add_argument("--program", type=Path, help="by default, it is built in this checkout")
    arguments, options = parser.parse_known_args()
    if arguments.program is None and subprocess.call([ROOT / "tools/dev", "build", "llm"]) != 0:
        return 1
    folder = Path(arguments.model)
    try:
        if not folder.is_dir():
            files = ["config.json", "tokenizer.json", "model*.safetensors"]
            folder = Path(snapshot_download(arguments.model, allow_patterns=files))
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception as error:  # The tokenizers package raises nothing narrower.
        sys.exit(f"{arguments.model}: the model or its tokenizer.json can't be read: {error}")

    prompt, stream = tokenizer.encode(arguments.prompt).ids, DecodeStream(skip_special_tokens=True)
    command = [arguments.program or ROOT / "build/release/bin/llm", folder.resolve(), *options, *map(str, prompt)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as llm:
        assert llm.stdout is not None
        for token in chain(prompt, map(int, llm.stdout)):
            print(stream.step(tokenizer, token) or "", end="", flush=True)
    print()
    return llm.returncode


if __name__ == "__main__":
    sys.exit(main())
