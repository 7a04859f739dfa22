package privval

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"path/filepath"
	"sync"
	"testing"
	"time"

	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/config"
	"github.com/cometbft/cometbft/crypto"
	"github.com/cometbft/cometbft/crypto/ed25519"
	"github.com/cometbft/cometbft/node"
	"github.com/cometbft/cometbft/p2p"
	proto "github.com/cometbft/cometbft/proto/tendermint/types"
	"github.com/cometbft/cometbft/proxy"
	"github.com/cometbft/cometbft/types"
)

// app has no state. Each node extends its votes with bytes of its own.
type app struct{ abci.BaseApplication }

func (app) ExtendVote(context.Context, *abci.RequestExtendVote) (*abci.ResponseExtendVote, error) {
	return &abci.ResponseExtendVote{VoteExtension: []byte(rand.Text())}, nil
}

type place struct {
	height int64
	round  int32
	kind   proto.SignedMsgType
}

// A ledger has everything that the guarded key has signed for any node.
type ledger struct {
	sync.Mutex
	t      testing.TB
	key    crypto.PubKey
	signed map[place][]byte
	latest place
}

func (l *ledger) note(at place, signed, signature []byte) {
	l.Lock()
	defer l.Unlock()
	if !l.key.VerifySignature(signed, signature) {
		l.t.Errorf("the signature at %v is not valid", at)
	}
	if earlier, ok := l.signed[at]; ok && !bytes.Equal(earlier, signed) {
		l.t.Errorf("SIGNED TWICE at %v:\n%x\n%x", at, earlier, signed)
	}
	l.signed[at], l.latest = signed, at
}

// A witness notes in the ledger what its node gets.
type witness struct {
	types.PrivValidator
	ledger *ledger
}

func (w witness) SignVote(chain string, vote *proto.Vote) error {
	err := w.PrivValidator.SignVote(chain, vote)
	if err == nil {
		w.ledger.note(place{vote.Height, vote.Round, vote.Type}, types.VoteSignBytes(chain, vote), vote.Signature)
	}
	return err
}

func (w witness) SignProposal(chain string, proposal *proto.Proposal) error {
	err := w.PrivValidator.SignProposal(chain, proposal)
	if err == nil {
		at := place{proposal.Height, proposal.Round, proto.ProposalType}
		w.ledger.note(at, types.ProposalSignBytes(chain, proposal), proposal.Signature)
	}
	return err
}

// A network has three plain validators, and a node of the guarded one for each signer.
type network struct {
	t      testing.TB
	ledger *ledger
	nodes  []*node.Node
}

func startNetwork(r *roster, key crypto.PubKey, tune func(*config.ConsensusConfig), guarded ...types.PrivValidator) *network {
	n := &network{t: r.t, ledger: &ledger{t: r.t, key: key, signed: map[place][]byte{}}}
	genesis := &types.GenesisDoc{ChainID: chainID, GenesisTime: time.Now(), ConsensusParams: types.DefaultConsensusParams()}
	genesis.ConsensusParams.ABCI.VoteExtensionsEnableHeight = 1
	genesis.Validators = []types.GenesisValidator{{PubKey: key, Power: 1}}
	var signers []types.PrivValidator
	for range 3 {
		signer := types.NewMockPV()
		signers = append(signers, signer)
		genesis.Validators = append(genesis.Validators, types.GenesisValidator{PubKey: signer.PrivKey.PubKey(), Power: 1})
	}
	check(genesis.ValidateAndComplete())
	for _, signer := range guarded {
		signers = append(signers, witness{signer, n.ledger})
	}
	peers := ""
	for index, signer := range signers {
		home, address := filepath.Join(r.dir, fmt.Sprint("node-", index)), freeAddress()
		config.EnsureRoot(home)
		c := config.DefaultConfig().SetRoot(home)
		c.DBBackend, c.TxIndex.Indexer, c.RPC.ListenAddress = "memdb", "null", ""
		c.P2P.ListenAddress, c.P2P.PersistentPeers = "tcp://"+address, peers
		c.P2P.PexReactor, c.P2P.AllowDuplicateIP, c.P2P.AddrBookStrict = false, true, false
		c.P2P.FlushThrottleTimeout = 2 * time.Millisecond
		c.Consensus.PeerGossipSleepDuration = 10 * time.Millisecond
		tune(c.Consensus)
		nodeKey := &p2p.NodeKey{PrivKey: ed25519.GenPrivKey()}
		peers += p2p.IDAddressString(nodeKey.ID(), address) + ","
		n.nodes = append(n.nodes, must(node.NewNode(c, signer, nodeKey, proxy.NewLocalClientCreator(&app{}),
			func() (*types.GenesisDoc, error) { return genesis, nil },
			config.DefaultDBProvider, node.DefaultMetricsProvider(c.Instrumentation), quiet)))
	}
	for _, each := range n.nodes {
		check(each.Start())
		r.t.Cleanup(func() { each.Stop() })
	}
	n.awaitSigning()
	return n
}

func (n *network) height() int64 { return n.nodes[0].BlockStore().Height() }

func (n *network) awaitBlocks(count int64) {
	n.t.Helper()
	for goal := n.height() + count; n.height() < goal; {
		before := n.height()
		await(n.t, "a block", func() bool { return n.height() > before })
	}
}

// hasSigned says whether the chain's commit of a block has the guarded validator's precommit.
func (n *network) hasSigned(height int64) bool {
	if commit := n.nodes[0].BlockStore().LoadBlockCommit(height); commit != nil {
		for _, signature := range commit.Signatures {
			if bytes.Equal(signature.ValidatorAddress, n.ledger.key.Address()) {
				return true
			}
		}
	}
	return false
}

// awaitSigning waits for a new block that the guarded validator has signed.
func (n *network) awaitSigning() {
	n.t.Helper()
	from := n.height()
	await(n.t, "the validator to sign", func() bool { return n.height() > from+1 && n.hasSigned(n.height()-1) })
}

func (n *network) missed(from, to int64) (count int) {
	for height := from; height < to; height++ {
		if !n.hasSigned(height) {
			count++
		}
	}
	return count
}

func (n *network) expectNoEvidence() {
	for height := int64(1); height <= n.height(); height++ {
		if evidence := n.nodes[0].BlockStore().LoadBlock(height).Evidence.Evidence; len(evidence) > 0 {
			n.t.Errorf("block %d has evidence: %v", height, evidence)
		}
	}
}
