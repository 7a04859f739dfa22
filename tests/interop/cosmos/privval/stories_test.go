package privval

import (
	"bytes"
	"encoding/base64"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cometbft/cometbft/libs/protoio"
	comet "github.com/cometbft/cometbft/privval"
	wire "github.com/cometbft/cometbft/proto/tendermint/privval"
)

func TestAValidatorMovesInWithItsMark(t *testing.T) {
	t.Parallel()
	r := found(t, 4, 1)
	coordinator := r.coordinators[0]
	node := r.serve(coordinator, "tcp")
	keyFile, stateFile := filepath.Join(r.dir, "key.json"), filepath.Join(r.dir, "state.json")
	original := comet.GenFilePV(keyFile, stateFile)
	original.Save()
	key := original.Key.PubKey
	last := expectSigned(t, original, key, precommit(70, 1))
	saved := append([]byte("\ufeff"), bytes.ReplaceAll(must(os.ReadFile(keyFile)), []byte("\n"), []byte("\r\n"))...)
	check(os.WriteFile(keyFile, saved, 0o600))
	stranger := comet.GenFilePV(filepath.Join(r.dir, "other.json"), filepath.Join(r.dir, "other-state.json"))
	stranger.Save()
	r.startAll()

	move := []string{"import", "--validator", chainID, keyFile, stateFile}
	coordinator.expect(1, "last signed for the chain "+chainID, "import", "--validator", "typo-1", keyFile, stateFile)
	coordinator.expect(1, "another validator's", "import", "--validator", chainID, filepath.Join(r.dir, "other.json"), stateFile)
	coordinator.expect(1, "is not a priv_validator_key.json", "import", "--validator", chainID, stateFile, keyFile)
	check(os.Mkdir(filepath.Join(r.dir, "blockstore.db"), 0o700))
	lock := must(os.Create(filepath.Join(r.dir, "blockstore.db", "LOCK")))
	check(syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	coordinator.expect(1, "stop it first", move...)
	check(syscall.Flock(int(lock.Fd()), syscall.LOCK_UN))
	// Pebble takes another kind of lock than LevelDB.
	check(syscall.FcntlFlock(lock.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}))
	coordinator.expect(1, "stop it first", move...)
	check(lock.Close())
	r.guardians[3].kill()
	coordinator.expect(3, r.guardians[3].key[:10], append(move, "--timeout", "1s")...)
	r.start(r.guardians[3])
	coordinator.expect(0, "a node that starts with it signs twice", move...)
	coordinator.expect(1, "set-mark 70", move...)
	r.guardians[0].expect(0, base64.StdEncoding.EncodeToString(key.Bytes()), "public-key", "--format", "base64")
	if !must(node.GetPubKey()).Equals(key) || !bytes.Equal(must(os.ReadFile(keyFile)), saved) {
		t.Fatal("the key, or its file, has changed")
	}

	later := precommit(70, 1)
	later.time = noon.Add(time.Hour)
	if again := expectSigned(t, node, key, later); !bytes.Equal(again.signature, last.signature) {
		t.Error("the last vote has another signature than the original gave it")
	}
	// Without the coordinator's memory, it is the guardians who refuse.
	coordinator.kill()
	check(os.Remove(filepath.Join(coordinator.dir, "guardian", "last-signed")))
	r.start(coordinator)
	expectError(t, precommit(70, 2).ask(node).err, "conflicting data")
	expectError(t, prevote(70, 1).ask(node).err, "regression")
	expectSigned(t, node, key, prevote(71, 2))
}

func TestBadRequestsGetAnErrorAndMoveNoMark(t *testing.T) {
	t.Parallel()
	r := found(t, 4, 1)
	coordinator := r.coordinators[0]
	node := r.serve(coordinator, "tcp")
	address := r.nodeAddress("unix")
	listener := must(net.Listen("unix", strings.TrimPrefix(address, "unix://")))
	defer listener.Close()
	coordinator.privval = append(coordinator.privval, address)
	key := r.keygen()

	expectError(t, node.SignVote("other-1", prevote(9, 1).vote()), `not for "other-1"`)
	expectError(t, node.SignProposal("other-1", prevote(9, 1).proposal()), `not for "other-1"`)
	unknownKind, shortHash, negative, extended := prevote(9, 1).vote(), prevote(9, 1).vote(), prevote(9, 1).vote(), prevote(9, 1).vote()
	unknownKind.Type, shortHash.BlockID.Hash, negative.Round, extended.Extension = 32, []byte{1}, -1, []byte{1}
	expectError(t, node.SignVote(chainID, unknownKind), "no kind of vote")
	expectError(t, node.SignVote(chainID, shortHash), "32 bytes")
	expectError(t, node.SignVote(chainID, negative), "negative")
	expectError(t, node.SignVote(chainID, extended), "only a precommit")
	expectError(t, node.SignVote(chainID, nil), "no vote")

	raw := must(listener.Accept())
	exchange := func(frame []byte) []byte {
		must(raw.Write(frame))
		var reply anyMessage
		must(protoio.NewDelimitedReader(raw, 2<<20).ReadMsg(&reply))
		return reply
	}
	withExtension := func(height int64, length int) []byte {
		vote := precommit(height, 1).vote()
		vote.Extension = make([]byte, length)
		body := &wire.Message_SignVoteRequest{SignVoteRequest: &wire.SignVoteRequest{Vote: vote, ChainId: chainID}}
		return must(protoio.MarshalDelimited(&wire.Message{Sum: body}))
	}
	for _, bad := range []struct {
		frame []byte
		text  string
	}{
		{[]byte{5, 9<<3 | 2, 3, 1<<3 | 2, 1, 'x'}, "raw bytes"},
		{[]byte{3, 0xff, 0xff, 0xff}, "malformed"},
		{[]byte{0}, "no known kind"},
		{withExtension(9, 1<<20+1), "extension is over"},
	} {
		if reply := exchange(bad.frame); !bytes.Contains(reply, []byte(bad.text)) {
			t.Errorf("expected %q, and got %q", bad.text, reply)
		}
	}
	coordinator.expect(1, "nothing but its chain's votes", "request", "anything")
	expectSigned(t, node, key, prevote(1, 1))

	length := 1 << 20
	if testing.Short() {
		// A build without optimisation is too slow for the longest.
		length = 1 << 15
	}
	var longest wire.Message
	check(longest.Unmarshal(exchange(withExtension(2, length))))
	if response := longest.GetSignedVoteResponse(); len(response.Vote.ExtensionSignature) != 64 {
		t.Errorf("an extension of %d bytes is not signed: %v", length, response.Error)
	}
	if reply := exchange([]byte{0xff, 0xff, 0xff, 0xff, 0x7f}); !bytes.Contains(reply, []byte("too long")) {
		t.Errorf("a frame of 32 GiB gets %q", reply)
	}
	for reason, want := range map[string]float64{"other_chain": 2, "raw_bytes": 1, "malformed": 9} {
		if got := coordinator.metric(`validator_refused_total{reason="` + reason + `"}`); got != want {
			t.Errorf("%v refusals count as %s, not %v", got, reason, want)
		}
	}

	r.guardians[0].expect(0, "will be jailed", "freeze")
	expectSigned(t, node, key, prevote(3, 1))
	r.guardians[1].expect(0, "will be jailed", "freeze")
	coordinator.expect(3, "frozen", "check")
	await(t, "the freeze", func() bool { return coordinator.metric("guardian_frozen") == 1 })
	expectError(t, prevote(4, 1).ask(node).err, "will be jailed")
}

// anyMessage keeps the bytes of a message, whichever version of the protocol it is from.
type anyMessage []byte

func (m *anyMessage) Reset()         {}
func (m *anyMessage) String() string { return string(*m) }
func (m *anyMessage) ProtoMessage()  {}
func (m *anyMessage) Unmarshal(bytes []byte) error {
	*m = append(*m, bytes...)
	return nil
}

func TestARosterThatSurvivesNobodyNeedsAFlag(t *testing.T) {
	t.Parallel()
	r := found(t, 3, 1)
	r.startAll()
	keygen := []string{"keygen", "--validator", chainID}
	r.coordinators[0].expect(1, "2 of 3 survives no dishonest guardian", keygen...)
	r.coordinators[0].expect(0, "survives NO dishonest guardian", append(keygen, "--trust-every-guardian")...)
	r.coordinators[0].expect(1, "is a validator's on the chain "+chainID, "keygen", "--validator", "other-1")
	r.guardians[0].ok("status")
	add := []string{"propose", "--out", filepath.Join(r.dir, "more.json"), "--add", r.newMember(false).key}
	r.guardians[0].expect(1, "3 of 5 survives no", append(add, "--add", r.newMember(false).key)...)
	r.guardians[0].expect(0, "3 of 4 survives 1 dishonest guardian", add...)
}

func TestRestoredMarksSignNothingTwice(t *testing.T) {
	t.Parallel()
	r := found(t, 4, 1)
	coordinator, a, b, c, d := r.coordinators[0], r.guardians[0], r.guardians[1], r.guardians[2], r.guardians[3]
	node := r.serve(coordinator, "unix")
	key := r.keygen()
	expectSigned(t, node, key, prevote(1, 1))
	for _, m := range r.members() {
		m.copyState("old")
	}
	d.kill()
	expectSigned(t, node, key, prevote(5, 1))

	// Of those that run, only the two that were restored had signed.
	c.kill()
	r.start(d)
	for _, m := range []*member{a, b, coordinator} {
		m.restoreState("old")
		r.start(m)
	}
	expectError(t, prevote(5, 2).ask(node).err, "its mark is not confirmed")
	coordinator.expect(3, "its mark is not confirmed", "check")
	// The two that remember are no threshold, so it takes an owner's word.
	r.start(c)
	expectError(t, prevote(5, 2).ask(node).err, "its mark is not confirmed")
	a.kill()
	a.ok("set-mark", "5")
	r.start(a)
	r.awaitReady()
	expectError(t, prevote(5, 2).ask(node).err, "regression")
	expectSigned(t, node, key, prevote(6, 1))

	// Now nobody remembers.
	for _, m := range r.guardians {
		m.restoreState("old")
	}
	for _, m := range r.guardians {
		r.start(m)
	}
	expectError(t, prevote(7, 1).ask(node).err, "its mark is not confirmed")
	a.expect(0, "set-mark", "status")
	for _, m := range []*member{a, b, c} {
		m.kill()
		m.ok("set-mark", "7")
		m.expect(1, "which is higher", "set-mark", "6")
		r.start(m)
	}
	r.awaitReady()
	expectError(t, prevote(7, 1).ask(node).err, "regression")
	expectSigned(t, node, key, prevote(8, 1))
}
