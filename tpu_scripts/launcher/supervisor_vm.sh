#!/usr/bin/env bash
# Runs on the supervisor's VM, beside the files that were sent. The service outlives a crash and a reboot.
set -euo pipefail
cd "$HOME/.jaxplay"

mkdir -p checkout
tar -xzf checkout.tar.gz -C checkout --warning=no-unknown-keyword --warning=no-timestamp
cat >jaxplay-supervisor.service <<UNIT
[Unit]
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
User=$(id -un)
WorkingDirectory=$PWD/checkout
ExecStart=/bin/bash -c 'cd tpu_scripts && exec python3 -m launcher.resume >>../../supervisor.log 2>&1'
Restart=on-failure
RestartSec=60

[Install]
WantedBy=multi-user.target
UNIT
sudo systemctl enable --now "$PWD/jaxplay-supervisor.service"
