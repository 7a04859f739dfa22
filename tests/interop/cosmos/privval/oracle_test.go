package privval

import (
	"flag"
	"math/rand/v2"
	"path/filepath"
	"testing"
	"time"

	comet "github.com/cometbft/cometbft/privval"
	proto "github.com/cometbft/cometbft/proto/tendermint/types"
	"github.com/cometbft/cometbft/types"
)

var (
	firstSeed = flag.Int("seed", 1, "the seed of the first sequence, and of the network's faults")
	sequences = flag.Int("sequences", 100_000, "how many sequences of requests to compare")
	seats     = flag.Int("guardians", 4, "how many guardians sign those; 2 take the least time")
)

// sequence gives 2 to 6 requests at two heights of the seed's own, most of them near the one before.
func sequence(seed int) (requests []request) {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	kinds := []proto.SignedMsgType{proto.ProposalType, proto.PrevoteType, proto.PrecommitType}
	r := request{time: noon}
	changes := []func(){
		func() { r.height = int64(2*seed + random.IntN(2)) },
		func() { r.round = random.Int32N(3) },
		func() { r.kind = kinds[random.IntN(3)] },
		func() { r.block = byte(random.IntN(3)) },
		func() { r.time = noon.Add(time.Duration(random.IntN(3)) * 500 * time.Millisecond) },
		func() { r.polRound = random.Int32N(2) - 1 },
		func() { r.extension = [][]byte{nil, nil, nil, {1}, {2, 3}}[random.IntN(5)] },
	}
	for _, change := range changes {
		change()
	}
	for range 2 + random.IntN(5) {
		requests = append(requests, r)
		for range 1 + random.IntN(3) {
			changes[random.IntN(len(changes))]()
		}
	}
	return requests
}

// Somewhere in each sequence a standby takes over. It has no link to the coordinator and knows nothing of
// the sequence so far, so the guardians' marks decide.
func TestRefusesWhatTheFileSignerRefuses(t *testing.T) {
	r := found(t, *seats, 2)
	r.coordinators[1].isUnknown = true
	signers := []types.PrivValidator{r.serve(r.coordinators[0], "tcp"), r.serve(r.coordinators[1], "unix")}
	key := r.keygen("--no-spare")
	oracle := comet.GenFilePV("", filepath.Join(r.dir, "state.json"))
	signed, refused := 0, 0
	for seed := *firstSeed; seed < *firstSeed+*sequences; seed++ {
		requests, signer := sequence(seed), signers[0]
		for index, request := range requests {
			if index == 1+seed%(len(requests)-1) {
				signer = signers[1]
			}
			want, got := request.ask(oracle), request.ask(signer)
			switch {
			case want.err != nil && got.err != nil:
				refused++
			case want.err == nil && got.err == nil && got.time.Equal(want.time) && request.isSignedBy(key, got):
				signed++
			default:
				t.Fatalf("seed %d, request %d, %+v:\nFilePV: %+v\nreknit: %+v", seed, index, request, want, got)
			}
		}
		if done := seed - *firstSeed + 1; done%10_000 == 0 || done == *sequences {
			t.Logf("%d sequences: both signed %d requests, and refused %d", done, signed, refused)
		}
	}
	for _, m := range r.coordinators {
		if missed := m.metric("validator_missed_total"); missed != 0 {
			t.Errorf("%v requests were refused only for lack of guardians", missed)
		}
	}
}
