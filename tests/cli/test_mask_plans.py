"""What `plan` counts under each mask: blocks that nobody sees are neither computed nor sent."""

from harness import CliTest

TOKEN = "--heads 1 --head-dim 1"  # A token's K and V are 4 bytes, and their gradients 8.
SHARD = 16 * 4  # These are the bytes of the keys of one of four ranks, with 64 tokens.


class MaskPlans(CliTest):
    def plans(self, flags):
        return self.report(f"plan {TOKEN} {flags}")["plans"]

    def by_rank(self, field, flags):
        (plan,) = self.plans(f"--ranks 4 {flags}")
        return [rank[field] for rank in plan["ranks"]]

    def shards_sent(self, flags):
        return [sent / SHARD for sent in self.by_rank("sent_bytes", flags)]

    def test_chunks_within_shards_send_nothing_and_are_balanced(self):
        for flags in (
            "ring --chunk 16,4",
            "zigzag --chunk 8",
            "striped --ring-seq-size 4 --chunk 4",
        ):
            for plan in self.plans(
                f"--seq-len 64 --mask none,causal --backward --algorithm {flags}"
            ):
                assert [rank["sent_bytes"] for rank in plan["ranks"]] == [0] * 4
                assert plan["balance"] == 1

    def test_a_block_stops_at_the_end_of_its_chunk(self):
        ring = "--algorithm ring --seq-len 64"
        assert self.shards_sent(f"{ring} --chunk 32") == [1, 0, 1, 0]
        assert self.shards_sent(f"{ring} --chunk 48") == [1, 2, 0, 0]
        assert self.by_rank("pairs", f"{ring} --chunk 32") == [136, 392, 136, 392]
        assert self.shards_sent("--algorithm ring --documents 16,48 --chunk 32") == [0, 1, 0, 0]

    def test_blocks_within_shards_send_what_a_causal_mask_does(self):
        ring = "--algorithm ring --seq-len 64"
        assert self.shards_sent(f"{ring} --block-causal 8") == [1, 2, 3, 0]
        assert self.by_rank("pairs", f"{ring} --block-causal 8") == [192, 448, 704, 960]
        # The keys of ranks 1 and 3 must also go round to the rank before.
        assert self.shards_sent(f"{ring} --block-causal 32") == [2, 3, 3, 2]

    def test_each_side_of_a_window_decides_its_own_hops(self):
        ring = "--algorithm ring --seq-len 64 --mask none --window-size"
        assert self.shards_sent(f"{ring} 0,0") == [0, 0, 0, 0]
        assert self.shards_sent(f"{ring} 16,0") == [1, 1, 1, 0]
        assert self.shards_sent(f"{ring} 17,0") == [1, 2, 2, 0]

    def test_keys_after_top_left_queries_stay_where_they_are(self):
        ring = "--algorithm ring --seq-len 64 --query-len 16"
        assert self.shards_sent(f"{ring} --causal-align top-left") == [1, 1, 1, 0]
        assert self.by_rank("pairs", f"{ring} --causal-align top-left") == [10, 26, 42, 58]

    def test_decode_moves_and_reads_only_the_last_chunk(self):
        assert self.shards_sent("--algorithm ring-decode --seq-len 64 --chunk 16") == [1, 1, 0, 1]
        assert self.by_rank("pairs", "--algorithm tree --seq-len 64 --chunk 40") == [0, 0, 8, 16]

    def test_a_cached_prefix_outside_the_window_is_not_sent(self):
        flags = "--algorithm ring-decode --documents 16,48 --query-documents 1,1 --window 4"
        assert sum(self.shards_sent(flags)) == 2 * 3
        assert self.by_rank("pairs", flags) == [8] * 4

    def test_a_zigzag_shares_out_the_queries_of_each_document(self):
        flags = "--algorithm zigzag --documents 800,16,200 --query-documents 8,16,80"
        assert self.by_rank("pairs", flags) == [(6372 + 136 + 12840) / 4] * 4
        flags = "--algorithm zigzag --documents 8,32,24 --query-len 24 --causal-align top-left"
        assert self.by_rank("pairs", flags) == [(36 + 136) / 4] * 4

    def test_ten_million_tokens_in_short_runs_are_counted_exactly(self):
        length = 10 << 20
        shape = "--algorithm ring,striped,zigzag --ranks 500 --documents 6m,4m"
        for mask, pairs in (
            ("--block-causal 4", sum(n * (n + 4) // 2 for n in (6 << 20, 4 << 20))),
            ("--chunk 8k", length * 8193 // 2),
        ):
            for plan in self.plans(f"{shape} {mask}"):
                assert sum(rank["pairs"] for rank in plan["ranks"]) == pairs
