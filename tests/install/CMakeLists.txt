godwit_script_tests(install install_test.sh)
