package interop

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/rlp"
	"github.com/ethereum/go-ethereum/trie"

	"reknit/interop/geth/fixture"
)

// besuJudge reads what RocksDB has given back with go-ethereum's code, beside the unharmed twin.
type besuJudge struct{ rocksCase }

func judgeBesu(c rocksCase) (err error) {
	defer func() {
		if problem := recover(); problem != nil {
			err = fmt.Errorf("%v", problem)
		}
	}()
	j := besuJudge{c}
	j.judgeMetadata()
	head := j.judgeChain()
	if len(j.want.under(fixture.BesuTrie)) == 0 {
		j.judgeForest(head.Root)
		return nil
	}
	j.judgeBonsai(head)
	j.judgeTrieLogs(head)
	if !j.isLogHarmed && !j.hasDiscarded {
		check(j.got.sameAs(j.want, func(key string) bool { return strings.HasSuffix(key[:1+key[0]], "_ARCHIVE") }))
	}
	return nil
}

func (j besuJudge) need(isMet bool, format string, args ...any) {
	if !isMet {
		panic(fmt.Sprintf(format, args...))
	}
}

func (j besuJudge) same(key string) {
	j.need(j.got[key] == j.want[key], "the key %x has %.40x, not %.40x", key, j.got[key], j.want[key])
}

func (j besuJudge) header(hash string) *types.Header {
	var header types.Header
	check(rlp.DecodeBytes([]byte(j.want[fixture.BesuHeader+hash]), &header))
	return &header
}

func (j besuJudge) judgeMetadata() {
	format := func(datadir string) string {
		var file struct {
			Version int
			V2      struct{ Format string }
		}
		check(json.Unmarshal(must(os.ReadFile(filepath.Join(datadir, "DATABASE_METADATA.json"))), &file))
		return file.V2.Format + []string{"", "FOREST", "BONSAI"}[file.Version]
	}
	j.need(format(j.dir) == format(j.twinDir), "the format is %s", format(j.dir))
}

func (j besuJudge) judgeChain() *types.Header {
	pointer := fixture.BesuVariable + "chainHeadHash"
	if j.want[pointer] == "" {
		pointer = "\x01\x01\x01chainHeadHash"
	}
	if !j.isLogHarmed {
		j.same(pointer)
	}
	head := j.header(j.got[pointer])
	for header := head; ; header = j.header(string(header.ParentHash[:])) {
		hash := string(header.Hash().Bytes())
		j.same(fixture.BesuCanonical + string(common.BigToHash(header.Number).Bytes()))
		for _, record := range []string{fixture.BesuHeader, fixture.BesuBody, fixture.BesuDifficulty} {
			j.same(record + hash)
		}
		if got, want := j.got[fixture.BesuReceipts+hash], j.want[fixture.BesuReceipts+hash]; got != want {
			j.need(reflect.DeepEqual(receiptsOf(got), receiptsOf(want)), "the receipts of block %d differ", header.Number)
		}
		if header.Number.Sign() == 0 {
			break
		}
	}
	if !j.isLogHarmed {
		check(j.got.sameAs(j.want, func(key string) bool {
			return strings.HasPrefix(key, fixture.BesuTransaction) && j.want[key] != ""
		}))
	}
	return head
}

// receiptsOf gives stored receipts with no Bloom filters, and with their logs' zeros put back.
func receiptsOf(stored string) (all []any) {
	expand := func(field any) []byte {
		pair, isCompact := field.([]any)
		if !isCompact {
			return field.([]byte)
		}
		zeros := common.BytesToHash(pair[0].([]byte)).Big().Int64()
		return append(make([]byte, zeros), pair[1].([]byte)...)
	}
	var receipts []any
	check(rlp.DecodeBytes([]byte(stored), &receipts))
	for _, receipt := range receipts {
		if typed, isTyped := receipt.([]byte); isTyped {
			all, receipt = append(all, typed[0]), nil
			check(rlp.DecodeBytes(typed[1:], &receipt))
		}
		fields := receipt.([]any)
		all = append(all, fields[0], fields[1])
		logs, isCompact := fields[2].([]any)
		if !isCompact {
			logs = fields[3].([]any)
		}
		for _, log := range logs {
			address, topics, data := log.([]any)[0], log.([]any)[1].([]any), log.([]any)[2]
			all = append(all, address, len(topics), expand(data))
			for _, topic := range topics {
				all = append(all, expand(topic))
			}
		}
	}
	return all
}

func (j besuJudge) judgeForest(root common.Hash) {
	read := nodeReader(func(_ common.Hash, _ []byte, hash common.Hash) []byte {
		return []byte(j.got[fixture.BesuForest+string(hash[:])])
	})
	_, codes := read.walk(root)
	for hash := range codes {
		j.same(fixture.BesuForest + string(hash[:]))
	}
}

func (j besuJudge) judgeBonsai(head *types.Header) {
	block := j.header(j.got[fixture.BesuTrie+"worldBlockHash"])
	// A crash leaves the state one block from the head, and Besu rolls it there.
	canRoll := func(parent, child *types.Header) bool {
		hash := string(child.Hash().Bytes())
		return child.ParentHash == parent.Hash() && j.got[fixture.BesuTrieLog+hash] != "" && j.got[fixture.BesuHeader+hash] != ""
	}
	isNear := j.isLogHarmed && (canRoll(head, block) || canRoll(block, head))
	j.need(block.Hash() == head.Hash() || isNear, "the state is of block %d, and the head is %d", block.Number, head.Number)
	j.need(j.got[fixture.BesuTrie+"worldRoot"] == string(block.Root[:]), "worldRoot is wrong")

	read := nodeReader(func(owner common.Hash, path []byte, _ common.Hash) []byte {
		if owner == (common.Hash{}) {
			return []byte(j.got[fixture.BesuTrie+string(path)])
		}
		return []byte(j.got[fixture.BesuTrie+string(owner[:])+string(path)])
	})
	// Besu decides by its first code.
	firstCode := slices.Min(append(slices.Collect(maps.Keys(j.got.under(fixture.BesuCode))), "\xff"))
	isCodeByAccount := firstCode != fixture.BesuCode+string(crypto.Keccak256([]byte(j.got[firstCode])))
	flat := entries{}
	eachLeaf := func(id *trie.ID, visit func(key, value []byte)) {
		leaves := trie.NewIterator(must(must(trie.New(id, read)).NodeIterator(nil)))
		for leaves.Next() {
			visit(leaves.Key, leaves.Value)
		}
		check(leaves.Err)
	}
	eachLeaf(trie.StateTrieID(block.Root), func(owner, leaf []byte) {
		var account types.StateAccount
		check(rlp.DecodeBytes(leaf, &account))
		flat[fixture.BesuAccount+string(owner)] = string(leaf)
		codeKey := fixture.BesuCode + string(account.CodeHash)
		if isCodeByAccount {
			codeKey = fixture.BesuCode + string(owner)
		}
		j.need(string(crypto.Keccak256([]byte(j.got[codeKey]))) == string(account.CodeHash), "the code of %x is wrong", owner)
		eachLeaf(trie.StorageTrieID(block.Root, common.BytesToHash(owner), account.Root), func(slot, leaf []byte) {
			word, _, err := rlp.SplitString(leaf)
			check(err)
			flat[fixture.BesuSlot+string(owner)+string(slot)] = string(common.LeftPadBytes(word, common.HashLength))
		})
	})
	mode := j.got[fixture.BesuTrie+"flatDbStatus"]
	j.need(len(mode) <= 1 && mode <= "\x02", "flatDbStatus is %x", mode)
	check(j.got.sameAs(flat, func(key string) bool {
		isFlat := strings.HasPrefix(key, fixture.BesuAccount) || strings.HasPrefix(key, fixture.BesuSlot)
		return isFlat && (mode > "\x00" || j.got[key] != "")
	}))
}

// judgeTrieLogs allows the oldest to be absent, as they are after a sync or once they are pruned.
func (j besuJudge) judgeTrieLogs(head *types.Header) {
	const keptLogs = 512
	hasEnded := false
	for header, count := head, 0; header.Number.Sign() > 0 && count < keptLogs; count++ {
		key := fixture.BesuTrieLog + string(header.Hash().Bytes())
		if j.got[key] == "" {
			hasEnded = true
		} else if hasEnded {
			check(errors.New("the trie logs have a gap"))
		} else if !j.hasAlteredKeys {
			// reknit says that it does not prove the values in them.
			j.same(key)
		}
		header = j.header(string(header.ParentHash[:]))
	}
}
