from gitops_agent.cli.app import main

main()
