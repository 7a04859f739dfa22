package interop

import (
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/p2p/enode"

	"reknit/interop/geth/fixture"
)

// deprive takes a code, and both copies of 40 accounts and of a storage trie that no block changes.
func deprive(v *vandal) {
	for n := range 40 {
		v.loseForGood(address(1 + n*20))
	}
	for _, n := range v.nodes {
		if n.owner == hashOf(twins[1]) {
			v.drop(n)
		}
	}
	for slot := range 200 {
		rawdb.DeleteStorageSnapshot(v.db, hashOf(twins[1]), hashOfSlot(slot))
	}
	v.dropCode(testChain().genesis.Alloc[busy].Code)
}

func needy(t *testing.T) (patient, entries) {
	p := imported(t, fixture.PebbleV2, rawdb.PathScheme)
	original := p.contents()
	p.harm(deprive)
	p.settle()
	return p, original
}

// ahead has forgotten every state that the patient has.
func ahead(t *testing.T) *geth {
	return gethAt(t, rawdb.PathScheme, aheadHeight)
}

func TestNetworkRepairsFromOneBootNode(t *testing.T) {
	t.Parallel()
	p, original := needy(t)
	_, lastLine := p.repairText(3, "--yes")
	contains(t, lastLine, "--discover")

	// The boot node is far behind, and has none of what is lost. That must not end the search.
	boot := newGeth(t, rawdb.PathScheme, testChain().genesis)
	boot.damage(testChain().genesis.ToBlock().Root().Hex(), deprive)
	boot.join(1, nil)
	foreign := stranger(t).join(2, boot, "--log.vmodule", "server.go=5")
	full := ahead(t).join(3, boot, "--log.vmodule", "server.go=5", "--maxpeers", "1")
	squatter := newReknit(t).start("--root", word(1).Hex(), "--peer", full.enode.URLv4())
	squatter.until("the last place", func() bool { return full.peerCount() == 1 })
	leaver := &leaver{}
	leaver.replies.Store(2)
	ahead(t).embed(boot, leaver.adapt)

	repair := p.repair("--yes", "--bootnode", boot.enode.URLv4())
	repair.until("the leaver's end", leaver.hasLeft)
	repair.logged(`waiting for a peer: .*1 full, 1 (gone|unreachable), 1 on another chain`)
	squatter.kill()
	result := repair.exits(0).outcome()
	equal(t, "a complete repair", result.Complete && result.Applied, true)
	wasDialled := func(g *geth) bool { return strings.Contains(g.node.stderr.String(), "Accepted connection") }
	equal(t, "dialling the full node and the foreign one", [2]bool{wasDialled(full), wasDialled(foreign)}, [2]bool{true, false})
	p.isAsBefore(result, original, testChain())
}

func TestNetworkIsFoundByEitherVersionOfDiscovery(t *testing.T) {
	for _, off := range []string{"--discv4=false", "--discv5=false"} {
		t.Run(off, func(t *testing.T) {
			t.Parallel()
			boot := stranger(t).join(1, nil, off)
			peer := gethAt(t, rawdb.PathScheme, patientHeight).join(2, boot, off)
			for _, bootnode := range []string{boot.enode.URLv4(), boot.record().String()} {
				r := newReknit(t)
				heal := r.run("heal", "--follow", peer.rpcURL, "--bootnode", bootnode)
				r.healed(heal, testChain().root(patientHeight))
			}
		})
	}
}

func TestNetworkIsFoundInDNS(t *testing.T) {
	t.Parallel()
	p, original := needy(t)
	url, settings := publish(t, ahead(t).start().record(), stranger(t).start().record())
	p.isAsBefore(p.mends("--config", settings, "--bootnode", url), original, testChain())
}

func TestNetworkIsFoundFromThePeersThatGethKnew(t *testing.T) {
	t.Parallel()
	peer := ahead(t).join(1, nil).record()
	// geth stores a node that has shown no record without a signature.
	bare := enode.NewV4(peer.Pubkey(), peer.IP(), peer.TCP(), peer.UDP())
	for _, known := range []*enode.Node{peer, bare} {
		p, original := needy(t)
		contains(t, p.repair("--discover").exits(1).stderr.String(), "geth has kept no peers", "--bootnode")
		nodes := must(enode.OpenDB(filepath.Join(p.dir, "geth", "nodes")))
		check(nodes.UpdateNode(known))
		nodes.Close()
		p.isAsBefore(p.mends("--discover"), original, testChain())
	}
}

func TestNetworkSuppliesBlocks(t *testing.T) {
	t.Parallel()
	p := frozen(t, rawdb.PathScheme)
	loseRecentBlocks(p)
	boot := newGeth(t, rawdb.PathScheme, lively().genesis).join(1, nil)
	later(t).join(2, boot)
	p.mends("--bootnode", boot.enode.URLv4())
	p.finds(faultCounts{})
}

func TestNetworkOfSnap2RepairsByRanges(t *testing.T) {
	t.Parallel()
	p, original := needy(t)
	p.isAsBefore(p.mends("--peer", ahead(t).embed(nil, snap2Only).URLv4()), original, testChain())
}

func TestNetworkMistakesAreNamed(t *testing.T) {
	t.Parallel()
	p, _ := needy(t)
	other := stranger(t).start()
	text, lastLine := p.repairText(3, "--yes", "--peer", other.enode.URLv4())
	contains(t, text, other.peerAddress()+": it is on another chain")
	contains(t, lastLine, "on this chain")
	endpoint := p.repair("--peer", other.enode.URLv4(), "--follow", other.rpcURL).exits(1)
	contains(t, endpoint.stderr.String(), "the endpoint to follow is on another chain")
	heal := newReknit(t).run("heal", "--follow", ahead(t).start().rpcURL, "--peer", other.enode.URLv4())
	contains(t, peerAt(t, heal.exits(3), other.peerAddress()).Trouble, "another chain")

	silent := must(net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer silent.Close()
	address := silent.LocalAddr().(*net.UDPAddr)
	boot := enode.NewV4(&must(crypto.GenerateKey()).PublicKey, address.IP, 0, address.Port)
	text, lastLine = p.repairText(3, "--yes", "--bootnode", boot.URLv4(), "--give-up-after", "1s")
	contains(t, text, "no boot node answers over UDP")
	contains(t, lastLine, "a --bootnode of this chain")
}
