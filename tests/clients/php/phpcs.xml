<?xml version="1.0"?>
<ruleset name="jobwire">
    <rule ref="PSR12">
        <!-- A test script both declares functions and runs them. -->
        <exclude name="PSR1.Files.SideEffects"/>
    </rule>
</ruleset>
