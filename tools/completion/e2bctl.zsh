#compdef e2bctl

_e2bctl_sandboxes() {
	local -a rows=(${(f)"$(_call_program sandboxes e2bctl list 2>/dev/null)"})

	rows=(${${rows[2,-1]}/ /:})
	_describe sandbox rows
}

local context state state_descr line
local -A opt_args
local -a subcommands=(
	'run:run a command in the sandbox'
	'shell:open a shell in the sandbox, or join one'
	'jobs:list the commands and cells'
	'logs:print the output of a job'
	'signal:send a job a signal'
	'code:run a code cell in the sandbox'
	'forward:reach ports of the sandbox at 127.0.0.1'
	'batch:run a local command with writeback, then sync'
	'watch:print the changes in the sandbox at or below a path'
	'build:build a template from a Dockerfile and its context'
	'templates:list templates, or delete some'
	'list:list the sandboxes of the team'
	'pause:deliver what is waiting, then pause sandboxes'
	'resume:resume sandboxes'
	'kill:end sandboxes, and lose their files'
	'snapshot:save a sandbox, to start others from'
	'fork:start copies of a running sandbox'
	'metrics:show the use of processors, memory and disk'
	'url:print the public address of a port'
	'status:show transfers, jobs and errors'
	'cancel:cancel the transfers of a file or directory'
	'unmount:deliver what is waiting, then unmount'
)

_arguments \
	'(-m --mount)'{-m+,--mount=}'[the mount to use]:mount point:_directories' \
	'(- : *)'{-h,--help}'[print the usage]' \
	'(- : *)'{-V,--version}'[print the version]' \
	'(-):command:{_describe command subcommands}' \
	'(-)*::argument:->arguments' && return

[[ $state == arguments ]] || return
local job=':job:{compadd -- ${${${(f)"$(e2bctl jobs 2>/dev/null)"}[2,-1]}%% *}}'
local -a setup=('*'{-e+,--env=}'[a variable]:variable:_parameters' '--cwd=[where it runs]:directory:')
case $words[1] in
run)
	_arguments $setup \
		'(-t --terminal)'{-t,--terminal}'[give it a terminal]' \
		'(-x --exact)'{-x,--exact}'[keep the arguments as they are]' \
		'(-d --detach)'{-d+,--detach=}'[leave it running as a job]:name:' \
		'(-)*::command:_normal'
	;;
shell)
	_arguments $setup $job
	;;
logs)
	_arguments '(-f --follow)'{-f,--follow}'[go on until the job ends]' $job
	;;
signal)
	_arguments $job ':signal:_signals'
	;;
code)
	_arguments \
		'--language=[the language of the cell]:language:(python javascript typescript r java bash)' \
		'--context=[an interpreter context]:name:' \
		'--detach=[leave it running as a job]:name:' \
		':file:_files'
	;;
forward)
	_message 'PORT or LOCAL:PORT'
	;;
batch)
	_arguments '--raw-links[give it the true targets of symbolic links]' '(-)*::command:_normal'
	;;
watch)
	_arguments '--json[print an object for each change]' ':path:_files'
	;;
build)
	_arguments \
		'(-f --dockerfile)'{-f+,--dockerfile=}'[another Dockerfile]:file:_files' \
		'--config=[another e2b.toml, or none]:file:_files' \
		'*--build-arg=[a value for an ARG]:NAME=VALUE:' \
		'--target=[the stage to build]:stage:' \
		'--registry-auth=[credentials for a private base image]:file:_files' \
		'--cpus=[processors of each sandbox]:count:' \
		'--memory-mb=[memory of each sandbox]:mebibytes:' \
		'--start-cmd=[what runs from the start]:command:' \
		'--ready-cmd=[what tells that it is ready]:command:' \
		'--tags=[tags for this build]:tags:' \
		'--no-cache[build every step anew]' \
		'--dry-run[print the steps, files and sizes]' \
		'--outage=[how long to go on without progress]:seconds:' \
		':name:' ':context:_directories'
	;;
templates)
	_arguments '(: *)--json[all that the server says]' '(--json):action:(delete)' '*:template:'
	;;
list)
	_arguments '--json[print JSON]' '*:metadata, as KEY=VALUE:'
	;;
pause)
	_arguments '*:sandbox:_e2bctl_sandboxes'
	;;
resume)
	_arguments '(-t --timeout)'{-t+,--timeout=}'[run for that long]:seconds:' \
		'*:sandbox:_e2bctl_sandboxes'
	;;
kill)
	_arguments '(-y --yes)'{-y,--yes}'[do not ask]' '*:sandbox:_e2bctl_sandboxes'
	;;
snapshot)
	_arguments \
		'(-n --name -l --list)'{-n+,--name=}'[name it]:name:' \
		'(-l --list)--disk-only[keep no processes]' \
		'(-)'{-l,--list}'[print those that exist]' \
		':sandbox:_e2bctl_sandboxes'
	;;
fork)
	_arguments \
		'(-c --count)'{-c+,--count=}'[how many]:count:' \
		'(-t --timeout)'{-t+,--timeout=}'[for how long they run]:seconds:' \
		':sandbox:_e2bctl_sandboxes'
	;;
metrics)
	_arguments '(-a --all)'{-a,--all}'[show every sample]' '--json[print JSON]' \
		'*:sandbox:_e2bctl_sandboxes'
	;;
url)
	_arguments ':port:' ':sandbox:_e2bctl_sandboxes'
	;;
status)
	_arguments '(-w --watch)'{-w,--watch}'[show it again and again]'
	;;
cancel)
	_files
	;;
unmount)
	_arguments '(-f --force)'{-f,--force}'[even if it is in use or the sandbox does not answer]'
	;;
esac
