"""What a reviewer is shown: a shard of the diff, and the code that helps to judge it. Start with `packer`."""
