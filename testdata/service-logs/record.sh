#!/bin/bash
# Records the logs in recorded/, and writes expected.json from what the programs noted meanwhile.
# Usage, as root on Debian 12: record.sh TOOLS [PART...]. README.md says what has to be installed.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
parts=(java node python go dotnet ruby php rust sanitizers gdb collectors tracers)

install_tools() {
  [[ -d jdk ]] || micromamba create -qy -p ./jdk -c conda-forge openjdk=25
  [[ -d dotnet ]] || micromamba create -qy -p ./dotnet -c conda-forge dotnet-sdk=10
  [[ -d go ]] || micromamba create -qy -p ./go -c conda-forge go-nocgo
  [[ -d python ]] || pip install --quiet --target python structlog py-spy
  [[ -d node_modules ]] || npm install --silent --prefix . pino winston
  if [[ ! -d rust ]]; then
    cargo new --quiet --vcs none --name atlas rust
    (cd rust && cargo add --quiet anyhow && mkdir .cargo && cargo vendor >.cargo/config.toml)
  fi
  if [[ ! -d headers ]]; then
    local package
    package=$(apt-cache depends linux-headers-amd64 | awk '/Depends/ { print $2 }')
    apt-get download -qq "$package" "${package%amd64}common"
    for package in linux-headers-*.deb; do dpkg -x "$package" unpacked; done
    mkdir headers
    cp -r unpacked/usr/src/*/{arch,include} headers
  fi
}

# The script starts itself again with a host name, a network and folders of its own.
if [[ $1 != --inside ]]; then
  mkdir -p "$1" "$here/recorded"
  (cd "$1" && install_tools)
  exec unshare --uts --mount --net "$here/record.sh" --inside "$@"
fi
mount --bind "$2" /opt
mount -t tmpfs none /srv
mount -t tmpfs none /run
hostname maps1
shift 2
mkdir -p /srv/atlas/notes
cd /srv/atlas
# log4j2 logs an error of its own if the host's name does not resolve.
echo 127.0.0.1 localhost maps1 >hosts
mount --bind hosts /etc/hosts
cp "$here"/programs/* .
out=$here/recorded

# Starts a log. Its programs append to $log, and note what they do in $notes.
begin() {
  log=$out/$1
  notes=/srv/atlas/notes/$1
  clean=(env -i PATH=/usr/bin:/bin "NOTES=$notes")
  : >"$log"
  : >"$notes"
  for trait in "${@:2}"; do printf '%s\n' "${trait//=/$'\t'}" >>"$notes"; done
}

# Through a pipe, as a service's output goes.
run() { "${clean[@]}" "$@" 2>&1 | cat >>"$log"; }
dies() { if run "$@"; then echo "$* should have failed" >&2 && exit 1; fi; }
stop() { kill "-$1" "$2" && { wait "$2" || true; }; }

await() {
  for _ in {1..1200}; do
    if grep -qs "$1" "$2"; then return; fi
    sleep 0.1
  done
  echo "$2 never said $1" >&2 && exit 1
}

# Starts a program in the background, as $pid. A shell would have it ignore SIGINT and SIGQUIT.
start() {
  env --default-signal "${clean[@]}" "$@" &
  pid=$!
}

build_java() {
  local jars=(logback-classic logback-core slf4j-api log4j-api log4j-core jackson-{core,databind,annotations})
  local path
  path=classes$(printf ':/usr/share/java/%s.jar' "${jars[@]}")
  [[ -d classes ]] || /usr/bin/javac -proc:none -cp "$path" -d classes Atlas.java
  java=(/opt/jdk/lib/jvm/bin/java -XX:+UseSerialGC -cp "$path" -Dlogback.configurationFile=logback.xml)
}

record_java() {
  build_java
  begin java-plain.log && run "${java[@]}" atlas.Atlas plain
  begin java-logback.log dated && run TZ=Asia/Kolkata "${java[@]}" atlas.Atlas logback
  begin java-logback-root-first.log dated && run "${java[@]}" -Dthrowable=%rEx atlas.Atlas logback
  for layout in text json frames; do
    begin "java-log4j2-$layout.log" dated
    run "${java[@]}" "-Dlog4j2.configurationFile=log4j2-$layout.xml" atlas.Atlas log4j2
  done
  begin java-threadinfo.txt && run "${java[@]}" atlas.Atlas silent threadinfo

  begin java-sigquit.log
  start "${java[@]}" atlas.Atlas logback wait >>"$log" 2>&1
  await ready "$notes" && kill -QUIT $pid && await '^ *Metaspace\|^Heap' "$log" && stop TERM $pid

  # jhsdb needs symbols that conda-forge's JVM lacks, so this is Debian's.
  begin java-jhsdb.txt
  start java "${java[@]:1}" atlas.Atlas silent wait
  await ready "$notes" && run jhsdb jstack --pid $pid && stop TERM $pid

  for format in plain json; do
    begin "java-dump-to-file-$format.txt"
    start "${java[@]}" atlas.Atlas silent virtual
    await ready "$notes"
    "${clean[@]}" /opt/jdk/lib/jvm/bin/jcmd $pid Thread.dump_to_file -overwrite -format=$format /srv/atlas/dump >/dev/null
    cp dump "$log" && stop TERM $pid
  done
}

node=(NODE_PATH=/opt/node_modules node atlas.cjs)

record_node() {
  begin node-console.log && run "${node[@]}" console
  begin node-uncaught.log && for request in 0 1 2 0; do dies "${node[@]}" uncaught $request; done
  begin node-pino.log dated && run "${node[@]}" pino
  begin node-winston.log dated && run "${node[@]}" winston
}

python=(PYTHONPATH=/opt/python python3 -Bu atlas.py)

record_python() {
  begin python-logging.log && run "${python[@]}" logging
  for layout in json dicts logfmt; do
    begin "python-structlog-$layout.log" dated && run "${python[@]}" $layout
  done
  for option in '' --native --locals; do
    begin "py-spy${option:1}.txt"
    start "${python[@]}" wait
    await ready "$notes" && run /opt/python/bin/py-spy dump $option --pid $pid && stop TERM $pid
  done
}

record_go() {
  local build=(env -i PATH=/usr/bin:/bin GOPATH=/usr/share/gocode GO111MODULE=off GOCACHE=/opt/go-cache CC=gcc
    CGO_ENABLED=1 /opt/go/go/bin/go build -trimpath)
  "${build[@]}" -o atlas atlas.go
  "${build[@]}" -race -o atlas-race atlas.go
  begin go-panic.log && run ./atlas recover && dies ./atlas panic
  begin go-wrapped.log && run ./atlas wrapped
  begin go-zap.log dated && run ./atlas zap
  begin go-zap-console.log dated && run ./atlas zap-console
  begin go-race.log && dies ./atlas-race race && dies ./atlas-race race
  begin go-ancestors.txt && run GODEBUG=tracebackancestors=5 ./atlas ancestors
  begin go-sigquit.log
  start ./atlas wait >>"$log" 2>&1
  await ready "$notes" && stop QUIT $pid
}

record_dotnet() {
  mcs -debug Atlas.cs
  begin mono.log && run mono --debug Atlas.exe caught && dies mono Atlas.exe uncaught

  local root=/opt/dotnet/lib/dotnet references=(/opt/dotnet/lib/dotnet/packs/Microsoft.NETCore.App.Ref/*/ref/*/*.dll)
  local dotnet=(DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 "$root/dotnet")
  env -i "${dotnet[@]}" $root/sdk/*/Roslyn/bincore/csc.dll -nologo -debug:portable "${references[@]/#/-r:}" -out:Net.dll Atlas.cs
  echo '{"runtimeOptions": {"framework": {"name": "Microsoft.NETCore.App", "version": "10.0.0"}}}' >Net.runtimeconfig.json
  begin dotnet.log && run "${dotnet[@]}" Net.dll caught && dies "${dotnet[@]}" Net.dll uncaught
}

record_ruby() {
  begin ruby.log && run ruby atlas.rb caught && dies ruby atlas.rb uncaught
}

record_php() {
  local php=(php -n -d display_errors=0 -d log_errors=1 -d error_log=php.log atlas.php)
  begin php.log dated && run "${php[@]}" caught && dies "${php[@]}" uncaught
  cp php.log "$log"
}

record_rust() {
  cp atlas.rs /opt/rust/src/main.rs
  (cd /opt/rust && cargo build --quiet --offline --target-dir target)
  begin rust-panic.log && dies RUST_BACKTRACE=1 /opt/rust/target/debug/atlas panic
  begin rust-panic-full.log && dies RUST_BACKTRACE=full /opt/rust/target/debug/atlas panic
  begin rust-anyhow.log && dies RUST_BACKTRACE=1 /opt/rust/target/debug/atlas anyhow
}

build_c() { gcc -w -O0 -g -fno-omit-frame-pointer -pthread "$@" atlas.c -o atlas; }

record_sanitizers() {
  build_c -fsanitize=address
  begin asan.log && for mode in overflow freed overflow; do dies setarch -R ./atlas $mode; done
  build_c -fsanitize=leak
  local options=LSAN_OPTIONS=fast_unwind_on_malloc=0:use_stacks=0:use_registers=0
  begin lsan.log && for _ in 1 2; do dies $options setarch -R ./atlas leak; done
  build_c -fsanitize=thread
  begin tsan.log && for _ in 1 2; do dies setarch -R ./atlas race; done
  build_c -fsanitize=undefined
  begin ubsan.log && for _ in 1 2; do run UBSAN_OPTIONS=print_stacktrace=1 ./atlas undefined; done
}

record_gdb() {
  build_c
  begin gdb-session.txt && run TERM=dumb python3 type_into_gdb.py 'info threads' 'thread apply all bt'
  begin gdb-wrapped.txt && run TERM=dumb python3 type_into_gdb.py bt 'thread 2' bt 'frame 1'
}

record_collectors() {
  build_java
  cat >rsyslog.conf <<'END'
module(load="imuxsock" SysSock.Use="off")
input(type="imuxsock" Socket="/srv/atlas/syslog.socket")
user.* action(type="omfile" file="/srv/atlas/syslog")
END
  start /usr/sbin/rsyslogd -n -f rsyslog.conf -i /srv/atlas/rsyslog.pid
  until [[ -S syslog.socket ]]; do sleep 0.1; done
  local logger=(logger --socket syslog.socket --size 8000)
  begin rsyslog-lines.log dated label=host=maps1
  "${clean[@]}" "${java[@]}" atlas.Atlas plain 2>&1 | "${logger[@]}" --id=4101 --tag layers &
  "${clean[@]}" "${python[@]}" logging 2>&1 | "${logger[@]}" --id=4102 --tag styles
  wait $!
  sleep 1 && cp syslog "$log" && : >syslog
  begin rsyslog-records.log dated label=host=maps1 label=service=styles
  run "${python[@]}" syslog
  sleep 1 && cp syslog "$log" && stop TERM $pid

  # A journal with a namespace leaves the kernel's log and auditing alone.
  echo 0123456789abcdef0123456789abcdef >machine-id
  echo 00112233-4455-4677-8899-aabbccddeeff >boot-id
  mount --bind machine-id /etc/machine-id
  mount --bind boot-id /proc/sys/kernel/random/boot_id
  mount -t tmpfs none /var/log
  mkdir -p /run/systemd/journal.atlas
  ln -s journal.atlas /run/systemd/journal
  start RUNTIME_DIRECTORY=/run/systemd/journal.atlas /lib/systemd/systemd-journald atlas
  until [[ -S /run/systemd/journal/stdout ]]; do sleep 0.1; done
  begin journal-short.log label=host=maps1
  run systemd-cat -t layers "${java[@]}" atlas.Atlas plain
  run systemd-cat -t roads env "${node[@]}" console &
  run systemd-cat -t styles env "${python[@]}" logging
  wait $!
  sleep 1 && stop TERM $pid
  local journalctl=(journalctl --namespace atlas -t layers -t roads -t styles) noted=$notes
  run "${journalctl[@]}"
  begin journal-iso.log dated && cat "$noted" >>"$notes" && run "${journalctl[@]}" -o short-iso-precise
  begin journal-json.log dated && cat "$noted" >>"$notes"
  run "${journalctl[@]}" -o json --output-fields MESSAGE,_PID,_HOSTNAME,SYSLOG_IDENTIFIER

  begin cri.log dated && under_conmon "${java[@]}" atlas.Atlas plain
  begin cri-json.log dated && under_conmon "${python[@]}" dicts
}

# conmon runs a script in place of a container runtime, which starts the program and says its id.
under_conmon() {
  printf '#!/bin/bash\n%s &\necho -n $! >/srv/atlas/container.pid\n' "$(printf '%q ' "${clean[@]}" "$@")" >runtime
  chmod +x runtime
  rm -f container.log
  "${clean[@]}" conmon --sync --cid 0123456789ab --cuuid 0123456789ab --name atlas --runtime /srv/atlas/runtime \
    --bundle /srv/atlas --container-pidfile /srv/atlas/container.pid --socket-dir-path /run \
    --log-path k8s-file:/srv/atlas/container.log
  cp container.log "$log"
}

# Traces one run of the program. PID in the tracer's arguments stands for its id.
trace() {
  rm -f attached
  start ./atlas "$1" 2>/dev/null
  local traced=$pid
  shift
  start PYTHONUNBUFFERED=1 BCC_KERNEL_SOURCE=/opt/headers "${@//PID/$traced}" >>"$log"
  await 'Attaching\|attached_probes\|Ctrl-C' "$log"
  sleep 10
  touch attached
  await ready "$notes" && sleep 1 && stop INT $pid && stop TERM $traced
}

record_tracers() {
  build_c
  local probe='uprobe:/srv/atlas/atlas:copy_tile /pid == PID/'
  begin bpftrace-map.txt && trace calls bpftrace -p PID -e "$probe { @[ustack, comm] = count(); }"
  begin bpftrace-perf.txt && trace calls bpftrace -p PID -e "$probe { @[ustack(perf)] = count(); }"
  begin bpftrace-json.txt && trace calls bpftrace -p PID -f json -e "$probe { @[comm, ustack] = count(); }"
  begin bpftrace-printf.txt && trace calls bpftrace -p PID -e "$probe { printf(\"%s copies %d%s\\n\", comm, arg0, ustack); }"
  begin bpftrace-value.txt && trace calls bpftrace -p PID -e "$probe { @callers[nsecs] = ustack; }"
  begin bcc-stackcount.txt && trace calls /usr/sbin/stackcount-bpfcc -p PID /srv/atlas/atlas:copy_tile
  begin bcc-profile.txt && trace spin /usr/sbin/profile-bpfcc -U -p PID
  begin bcc-profile-kernel.txt && trace spin /usr/sbin/profile-bpfcc -d -a -p PID
}

# A program that was left waiting by a failure must not outlive the script.
trap 'jobs -p | xargs -r kill' EXIT
(($#)) || set -- "${parts[@]}"
for part; do
  "record_$part"
  python3 -B "$here/gather.py" notes "$here/expected.json"
done
