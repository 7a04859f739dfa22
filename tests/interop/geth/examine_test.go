package interop

import (
	"bytes"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/rlp"
	"github.com/ethereum/go-ethereum/rpc"
)

const (
	// hangsAfter is how long a damaged geth may take over any one step.
	hangsAfter = 45 * time.Second
	// indexingBeginsWithin covers the 15 seconds after which an archive looks at its history again.
	indexingBeginsWithin = 20 * time.Second
	// rollbackHeight is how far back the state history must reach.
	rollbackHeight = 3
	batchSize      = 500
)

// lack is one thing that a running geth cannot do, and the block that it is about, if any.
type lack struct {
	what  string
	block int
}

// examination is geth's own verdict on its files.
type examination struct {
	// refusal is its log, if it did not start.
	refusal string
	head    int
	lacks   map[lack]bool
	log     string
}

// lacksUpTo leaves out the blocks after `height`.
func (e examination) lacksUpTo(height int) (names []string) {
	for lack := range e.lacks {
		if lack.block <= height {
			names = append(names, fmt.Sprint(lack.what, " ", lack.block))
		}
	}
	slices.Sort(names)
	return names
}

// without drops what `other` lacks too.
func (e examination) without(other examination) examination {
	e.lacks = maps.Clone(e.lacks)
	maps.DeleteFunc(e.lacks, func(own lack, _ bool) bool { return other.lacks[own] })
	return e
}

type examiner struct {
	examination
	*geth
	story  story
	client *rpc.Client
}

// examine starts geth, reads all that it serves, and has it import, take a reorg and roll back.
func (g *geth) examine(s story, flags ...string) examination {
	g.node = g.runNode(flags...)
	defer g.node.kill()
	serving := regexp.MustCompile(`HTTP server started +endpoint=(\S+) +auth=false`)
	if !g.node.soon(func() bool { return serving.MatchString(g.node.stderr.String()) }) {
		return examination{refusal: "(ended or hung) " + g.node.stderr.String()}
	}
	g.rpcURL = "http://" + g.node.logged(serving.String())[1]
	e := &examiner{examination{lacks: map[lack]bool{}}, g, s, must(rpc.Dial(g.rpcURL))}
	defer e.client.Close()

	e.head = e.height()
	e.readBlocks()
	e.readState(e.head, "state", touchedAccounts)
	if e.head > 0 {
		e.readIndexes()
	}
	e.follow()
	e.log = g.node.stderr.String()
	return e.examination
}

// soon is false if the process ends or hangs first.
func (p *process) soon(condition func() bool) bool {
	for deadline := time.Now().Add(hangsAfter); !condition(); time.Sleep(10 * time.Millisecond) {
		if p.hasEnded() || time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func (e *examiner) need(isMet bool, what string, block int) bool {
	if !isMet {
		e.lacks[lack{what, block}] = true
	}
	return isMet
}

func (e *examiner) batch(calls []rpc.BatchElem) {
	for some := range slices.Chunk(calls, batchSize) {
		e.client.BatchCall(some)
	}
}

func (e *examiner) readBlocks() {
	var calls []rpc.BatchElem
	var answers [headHeight]struct {
		byNumber, byHash hexutil.Bytes
		receipts         []hexutil.Bytes
	}
	for i, block := range e.story.blocks[:headHeight] {
		calls = append(calls,
			rpc.BatchElem{Method: "debug_getRawHeader", Args: []any{hexutil.Uint64(i + 1)}, Result: &answers[i].byNumber},
			rpc.BatchElem{Method: "debug_getRawBlock", Args: []any{block.Hash()}, Result: &answers[i].byHash},
			rpc.BatchElem{Method: "debug_getRawReceipts", Args: []any{block.Hash()}, Result: &answers[i].receipts},
		)
	}
	e.batch(calls)
	isSame := func(got hexutil.Bytes, want *types.Receipt) bool { return bytes.Equal(got, must(want.MarshalBinary())) }
	for i, answer := range answers {
		block := e.story.blocks[i]
		e.need(i >= e.head || crypto.Keccak256Hash(answer.byNumber) == block.Hash(), "header", i+1)
		e.need(bytes.Equal(answer.byHash, must(rlp.EncodeToBytes(block))), "block", i+1)
		e.need(i >= e.head || slices.EqualFunc(answer.receipts, e.story.receipts[i], isSame), "receipts", i+1)
	}
}

// readState reads so many accounts from the flat state, and from the trie where geth gives proofs.
func (e *examiner) readState(height int, what string, accounts int) {
	if height > laterHeight {
		return
	}
	want, at := e.story.stateAt(height), hexutil.Uint64(height)
	type answer struct {
		balance hexutil.Big
		code    hexutil.Bytes
		proof   struct {
			StorageProof []struct{ Value hexutil.Big }
		}
	}
	var calls []rpc.BatchElem
	answers := map[common.Address]*answer{}
	slotsOf := func(account common.Address) (slots []common.Hash) {
		for slot := range touchedSlots {
			if account == busy || slot < 10 && want.GetCodeSize(account) > 0 {
				slots = append(slots, word(slot))
			}
		}
		return slots
	}
	for n := -5; n < accounts; n++ {
		account, own := address(n), new(answer)
		answers[account] = own
		calls = append(calls,
			rpc.BatchElem{Method: "eth_getBalance", Args: []any{account, at}, Result: &own.balance},
			rpc.BatchElem{Method: "eth_getCode", Args: []any{account, at}, Result: &own.code},
			rpc.BatchElem{Method: "eth_getProof", Args: []any{account, append(slotsOf(account), word(0)), at}, Result: &own.proof},
		)
	}
	e.batch(calls)
	for account, own := range answers {
		name := fmt.Sprint(what, " of ", account.Hex()[36:])
		e.need(own.balance.ToInt().Cmp(want.GetBalance(account).ToBig()) == 0, name, 0)
		e.need(bytes.Equal(own.code, want.GetCode(account)), name+": code", 0)
		if e.need(len(own.proof.StorageProof) > 0, name+": proof", 0) {
			for i, slot := range slotsOf(account) {
				e.need(common.BigToHash(own.proof.StorageProof[i].Value.ToInt()) == want.GetState(account, slot), name+": slot", 0)
			}
		}
	}
}

func (e *examiner) readIndexes() {
	isIndexed := func() bool {
		var progress struct{ TxIndexRemainingBlocks, StateIndexRemaining, TrienodeIndexRemaining hexutil.Uint64 }
		// The answer is `false` once nothing is left, which does not decode.
		if e.call(&progress, "eth_syncing") != nil {
			return true
		}
		// An index that a crash has left ahead of the state waits for the next blocks.
		isAhead := strings.Contains(e.node.stderr.String(), "History indexer is recovering")
		return progress.TxIndexRemainingBlocks == 0 && (isAhead || progress.StateIndexRemaining+progress.TrienodeIndexRemaining == 0)
	}
	e.need(e.node.soon(isIndexed), "indexing", 0)

	var calls []rpc.BatchElem
	newest := min(e.head, headHeight)
	raw, logs := make([]hexutil.Bytes, newest), make([][]types.Log, newest)
	for i, block := range e.story.blocks[:newest] {
		if txs := block.Transactions(); len(txs) > 0 {
			filter := map[string]any{"fromBlock": hexutil.Uint64(i + 1), "toBlock": hexutil.Uint64(i + 1), "address": logger}
			calls = append(calls,
				rpc.BatchElem{Method: "debug_getRawTransaction", Args: []any{txs[i%len(txs)].Hash()}, Result: &raw[i]},
				rpc.BatchElem{Method: "eth_getLogs", Args: []any{filter}, Result: &logs[i]},
			)
		}
	}
	e.batch(calls)
	for i, block := range e.story.blocks[:newest] {
		if txs := block.Transactions(); len(txs) > 0 {
			e.need(bytes.Equal(raw[i], must(txs[i%len(txs)].MarshalBinary())), "transaction", i+1)
			e.need(len(logs[i]) == 1 && bytes.Equal(logs[i][0].Data, last(e.story.receipts[i]).Logs[0].Data), "logs", i+1)
		}
	}
}

// follow has it take the rival's blocks, and then go back to its own chain.
func (e *examiner) follow() {
	reaches := func(c chain, from, to int) bool {
		var head struct{ Hash common.Hash }
		ended := make(chan error, 1)
		file := c.export(e.t, from, to)
		go func() { ended <- e.call(nil, "admin_importChain", file) }()
		return e.node.soon(func() bool { return len(ended) > 0 }) &&
			e.call(&head, "eth_getBlockByNumber", "latest", false) == nil && head.Hash == c.blocks[to-1].Hash()
	}
	hasFollowed := e.need(reaches(e.story.rival, min(e.head, forkHeight), rivalHeight), "reorg", 0)
	hasFollowed = e.need(hasFollowed && reaches(e.story.chain, forkHeight, laterHeight), "import", 0)
	if e.isArchive {
		e.readOldStates()
	}
	if e.rollsBack {
		isBack := hasFollowed && e.call(nil, "debug_setHead", hexutil.Uint64(rollbackHeight)) == nil
		e.need(isBack && e.height() == rollbackHeight, "rollback", 0)
	}
}

func (e *examiner) readOldStates() {
	began := time.Now()
	e.node.soon(func() bool {
		err := e.call(nil, "eth_getProof", busy, []common.Hash{}, "0x1")
		// Just before it indexes, geth gives the same error as for a state that it lacks.
		return err == nil || !strings.Contains(err.Error(), "index") && time.Since(began) > indexingBeginsWithin
	})
	for height := 1; height < headHeight; height += 9 {
		e.readState(height, fmt.Sprint("old state ", height), 10)
	}
}
