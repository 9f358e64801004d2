# Stands in for the project when `./dev wheel` calls pip, so that the wheel is made of a build that exists already.
cmake_minimum_required(VERSION 3.25)
project(ReweaveWheel LANGUAGES NONE)
add_custom_target(reweave_wheel)
install(SCRIPT "${REWEAVE_BUILD}/python/cmake_install.cmake" COMPONENT python)
