package store

import (
	"context"
	"errors"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/runs/kernel"
)

// A pack is payloads that are stored in their transition's row: for each, its ref and its body, both after their lengths.
// That halves the rows of a step. Nothing indexes a pack, so a task's packs are read all at once, and these keep that cheap.
const (
	packedEvents = 256
	packedBytes  = 128 << 10
)

func packOf(refs []kernel.Ref, bodies map[kernel.Ref][]byte) (pack []byte) {
	size := 0
	for _, ref := range refs {
		size += protowire.SizeBytes(len(ref)) + protowire.SizeBytes(len(bodies[ref]))
	}
	pack = slices.Grow(pack, size)
	for _, ref := range refs {
		pack = protowire.AppendBytes(protowire.AppendString(pack, string(ref)), bodies[ref])
	}
	return pack
}

// readPacks hands over every packed payload of a task.
func readPacks(ctx context.Context, q db.Querier, task string, take func(kernel.Ref, []byte)) error {
	packs, err := db.All(ctx, q, db.Value[[]byte], `SELECT pack FROM transitions WHERE task_id = $1 AND last_seq <= $2 AND pack IS NOT NULL`, task, packedEvents)
	for _, pack := range packs {
		for len(pack) > 0 {
			ref, refSize := protowire.ConsumeString(pack)
			body, bodySize := protowire.ConsumeBytes(pack[max(refSize, 0):])
			if refSize < 0 || bodySize < 0 {
				return errors.New("a pack of payloads is damaged")
			}
			take(kernel.Ref(ref), slices.Clip(body))
			pack = pack[refSize+bodySize:]
		}
	}
	return err
}
