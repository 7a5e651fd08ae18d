"""examples/llm, on a tiny model with random weights."""

import json
import os

from reference import CONFIG, logits_after_each, random_weights, safetensors
from sandbox import BUILD, Sandbox

WEIGHTS = random_weights()
PROMPT = [3, 41, 7, 7, 19, 0, 49, 22, 8]
DEVICE = os.environ.get("KILN_TEST_DEVICE", "cpu")


class Llm(Sandbox):
    def setUp(self):
        super().setUp()
        self.environment.update(KILN_DEVICE=DEVICE, KILN_CACHE_DIR=os.environ.get("KILN_CACHE_DIR", self.cache))
        if DEVICE != "cpu":
            del self.environment["CUDA_VISIBLE_DEVICES"]
        self.folder = self.root / "my model"
        self.folder.mkdir()
        self.configure()
        names = list(WEIGHTS)
        self.shard = self.folder / "model-1.safetensors"
        self.shard.write_bytes(safetensors({name: WEIGHTS[name] for name in names[:12]}, "BF16"))
        (self.folder / "model-2.safetensors").write_bytes(
            safetensors({name: WEIGHTS[name] for name in names[12:]}, "F32")
        )

    def configure(self, **changes):
        (self.folder / "config.json").write_text(json.dumps(CONFIG | changes))

    def run_llm(self, *options, status=0, **settings):
        return self.finish(self.start(BUILD / "bin/llm", self.folder, *PROMPT, *options, **settings), status)

    def tokens(self, *options, **settings):
        return [int(line) for line in self.run_llm(*options, **settings).stdout.split()]

    def test_logits_and_greedy_tokens_are_those_of_naive_loops(self):
        for bits, tolerance in ((16, 0.03), (4, 0.08)):
            tokens = self.tokens("--bits", bits, "--logits", "logits.txt")
            self.assertEqual(len(PROMPT + tokens), CONFIG["max_position_embeddings"])
            wanted = list(logits_after_each(WEIGHTS, PROMPT + tokens))[len(PROMPT) - 1 :]
            logits = [float(line) for line in (self.root / "logits.txt").read_text().split()]
            self.assertEqual(len(logits), len(wanted[0]))
            self.assertLess(max(abs(a - b) for a, b in zip(logits, wanted[0], strict=True)), tolerance)
            for token, before in zip(tokens, wanted[:-1], strict=True):
                self.assertGreater(before[token], max(before) - 2 * tolerance)

    def test_sampling_follows_its_seed_and_stops_at_an_end_token(self):
        options = ("--temperature", 1.5, "--top-k", 20, "--top-p", 0.95, "--tokens", 8)
        tokens = self.tokens(*options, "--seed", 1)
        self.assertNotEqual(tokens, self.tokens(*options, "--seed", 2))
        self.configure(eos_token_id=[tokens[3]])
        self.assertEqual(self.tokens(*options, "--seed", 1), tokens[: tokens.index(tokens[3]) + 1])

    def test_it_starts_from_a_bundle_with_no_compiler(self):
        tokens = self.tokens("--tokens", 4, KILN_RECORD="calls.jsonl")
        self.tool("precompile", "calls.jsonl", "--bundle", "kernels", *(["--arch", "cpu"] if DEVICE == "cpu" else []))
        served = self.run_llm("--tokens", 4, KILN_BUNDLES="kernels", KILN_COMPILE="never", KILN_CACHE_DIR="")
        self.assertEqual([int(line) for line in served.stdout.split()], tokens)
        self.assertNotIn("kiln:", served.stderr)

    def test_a_model_that_is_not_supported_is_named(self):
        for changes, cause in (
            ({"model_type": "gpt2"}, '"gpt2" is not supported'),
            ({"attention_bias": True}, "attention_bias"),
            ({"rope_scaling": {"rope_type": "yarn"}}, '"yarn" is not supported'),
            ({"hidden_size": None}, "hidden_size is missing"),
            ({"hidden_size": "64"}, "hidden_size is missing, or is not an integer"),
            ({"hidden_size": 32}, "another shape"),
            ({"num_hidden_layers": 3}, "lack model.layers.2"),
            ({"vocab_size": 10}, "no token 41"),
            ({"sliding_window": 4}, "leave room for 3"),
        ):
            self.configure(**changes)
            self.assertIn(cause, self.run_llm(status=1).stderr)

    def test_a_stored_head_is_used_though_the_configuration_ties_it(self):
        tokens = self.tokens("--tokens", 3)
        self.configure(tie_word_embeddings=True)
        self.assertEqual(self.tokens("--tokens", 3), tokens)

    def test_the_files_of_two_models_are_not_mixed(self):
        (self.folder / "old.safetensors").write_bytes(self.shard.read_bytes())
        self.assertRegex(self.run_llm(status=1).stderr, "is in .*safetensors too")

    def test_a_damaged_file_is_named(self):
        whole = self.shard.read_bytes()
        for contents, cause in (
            (whole[:-1], "cut short"),
            (b"", "cut short"),
            (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
            (whole.replace(b'"dtype"', b'"dtype!', 1), "parse error"),
        ):
            self.shard.write_bytes(contents)
            self.assertRegex(self.run_llm(status=1).stderr, f"model-1.safetensors: .*{cause}")
