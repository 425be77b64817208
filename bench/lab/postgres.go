package lab

import (
	"errors"

	"github.com/dizgin/dizgin/internal/testkit/dbtest"
)

// StartPostgres starts a new server with PostgreSQL's default durability. Remove it.
func (l *Lab) StartPostgres() (*dbtest.Server, error) {
	if !dbtest.Installed() {
		return nil, errors.New("PostgreSQL is not installed")
	}
	server, err := dbtest.Launch()
	if err != nil {
		return nil, err
	}
	server.Durable, server.Wrapper = true, l.SlowDisk("")
	if err := server.Restart(); err != nil {
		server.Remove()
		return nil, err
	}
	return server, nil
}
