package privval

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/cometbft/cometbft/crypto"
	"github.com/cometbft/cometbft/libs/log"
	proto "github.com/cometbft/cometbft/proto/tendermint/types"
	"github.com/cometbft/cometbft/types"
)

var (
	quiet = log.NewNopLogger()
	noon  = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
)

// A request is a vote or a proposal. Block 0 is nil.
type request struct {
	height    int64
	round     int32
	kind      proto.SignedMsgType
	block     byte
	time      time.Time
	polRound  int32
	extension []byte
}

type reply struct {
	time                          time.Time
	signature, extensionSignature []byte
	err                           error
}

func prevote(height int64, block byte) request {
	return request{height: height, kind: proto.PrevoteType, block: block, time: noon}
}

func precommit(height int64, block byte) request {
	return request{height: height, kind: proto.PrecommitType, block: block, time: noon}
}

func (r request) blockID() (id proto.BlockID) {
	if r.block != 0 {
		id.Hash = bytes.Repeat([]byte{r.block}, 32)
		id.PartSetHeader = proto.PartSetHeader{Total: 1, Hash: id.Hash}
	}
	return id
}

func (r request) vote() *proto.Vote {
	return &proto.Vote{Type: r.kind, Height: r.height, Round: r.round, BlockID: r.blockID(), Timestamp: r.time, Extension: r.extension}
}

func (r request) proposal() *proto.Proposal {
	return &proto.Proposal{Type: r.kind, Height: r.height, Round: r.round, PolRound: r.polRound, BlockID: r.blockID(), Timestamp: r.time}
}

func (r request) ask(signer types.PrivValidator) reply {
	if r.kind == proto.ProposalType {
		proposal := r.proposal()
		err := signer.SignProposal(chainID, proposal)
		return reply{proposal.Timestamp, proposal.Signature, nil, err}
	}
	vote := r.vote()
	err := signer.SignVote(chainID, vote)
	return reply{vote.Timestamp, vote.Signature, vote.ExtensionSignature, err}
}

// isSignedBy checks a reply as other validators would.
func (r request) isSignedBy(key crypto.PubKey, got reply) bool {
	r.time = got.time
	if r.kind == proto.ProposalType {
		return key.VerifySignature(types.ProposalSignBytes(chainID, r.proposal()), got.signature)
	}
	isExtensionRight := len(got.extensionSignature) == 0
	if r.kind == proto.PrecommitType && r.block != 0 {
		isExtensionRight = key.VerifySignature(types.VoteExtensionSignBytes(chainID, r.vote()), got.extensionSignature)
	}
	return isExtensionRight && key.VerifySignature(types.VoteSignBytes(chainID, r.vote()), got.signature)
}

func expectSigned(t testing.TB, signer types.PrivValidator, key crypto.PubKey, r request) reply {
	t.Helper()
	got := r.ask(signer)
	if got.err != nil || !r.isSignedBy(key, got) {
		t.Fatalf("%v at height %d is not signed: %v", r.kind, r.height, got.err)
	}
	return got
}

func expectError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("expected an error with %q, and got %v", text, err)
	}
}
