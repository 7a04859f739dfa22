//! Finds and fetches the holes in a Merkle-Patricia state trie.
