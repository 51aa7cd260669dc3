# Builds devral.so against the headers of Debian's postgresql-server-dev-17.

HEADERS ?= /usr/include/postgresql/17/server
CFLAGS := -std=gnu17 -O2 -fPIC -fvisibility=hidden -fno-strict-aliasing -fwrapv -D_GNU_SOURCE \
	-Wall -Wextra -Wmissing-prototypes -Wshadow -Werror -isystem $(HEADERS)
SOURCES := $(wildcard src/*.c)

devral.so: $(SOURCES) src/devral.h
	$(CC) $(CFLAGS) -shared -s -o $@ $(SOURCES)

.PHONY: lint
lint:
	cppcheck --quiet --error-exitcode=1 --enable=warning,style,performance,portability \
		--inline-suppr --include=lint.h src
