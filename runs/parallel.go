package runs

import (
	"golang.org/x/sync/errgroup"
)

// mostInParallel is enough transitions at once to share their commits, and too few to crowd out the runs at work.
const mostInParallel = 64

// inParallel does something for each of many, and returns the error of each.
func inParallel[T any](all []T, do func(T) error) []error {
	errs := make([]error, len(all))
	var group errgroup.Group
	group.SetLimit(mostInParallel)
	for i, one := range all {
		group.Go(func() error {
			errs[i] = do(one)
			return nil
		})
	}
	_ = group.Wait()
	return errs
}
